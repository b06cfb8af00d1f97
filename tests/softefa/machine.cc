#include "machine.h"

#include <unistd.h>

#include <charconv>
#include <cstdio>
#include <cstdlib>
#include <string_view>

#include "verbs.h"

namespace softefa {
namespace {

constexpr uint32_t reads = can_read | can_limit_retries | can_report_source;

constexpr Machine machines[] = {
    {"p4d", 0xefa0, reads, 100, false},
    {"p5", 0xefa1, reads | can_write, 100, true},
    {"p5en", 0xefa2, reads | can_write | can_write_unsolicited, 200, false},
};

std::string_view variable(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

const Machine& chosen_machine() {
  for (const Machine& each : machines) {
    if (variable("SOFTEFA_MACHINE") == each.name) return each;
  }
  abort_with("SOFTEFA_MACHINE must be p4d, p5 or p5en");
}

}  // namespace

const Machine& machine() {
  static const Machine& chosen = chosen_machine();
  return chosen;
}

uint32_t nic_count() { return setting("SOFTEFA_NICS", 1, 1, most_nics); }

Wire initial_wire() {
  const auto time = [](const char* name, Micros otherwise) {
    return Micros(setting(name, otherwise.count(), 0, 3'600'000'000));
  };
  const Wire usual;
  return {.latency = time("SOFTEFA_LATENCY_US", usual.latency),
          .reorder = time("SOFTEFA_REORDER_US", usual.reorder),
          .timeout = time("SOFTEFA_TIMEOUT_US", usual.timeout),
          .silent = setting("SOFTEFA_SILENT", 0, 0, 1) != 0};
}

long setting(const char* name, long otherwise, long least, long most) {
  const std::string_view text = variable(name);
  if (text.empty()) return otherwise;
  long value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  if (error == std::errc() && end == text.end() && value >= least && value <= most) return value;
  abort_with(std::string(name) + " must be a whole number from " + std::to_string(least) + " to " +
             std::to_string(most));
}

void abort_with(const std::string& reason) {
  std::fprintf(stderr, "softefa: process %d: %s\n", getpid(), reason.c_str());
  std::abort();
}

}  // namespace softefa
