#include "platform/defaults.h"

#include "base/log.h"
#include "base/settings_values.h"
#include "host/environment.h"
#include "platform/nccl_values.h"

namespace weft {
namespace {

void set_defaults(Defaults& defaults, bool (*is_wanted)(std::string_view)) {
  std::erase_if(defaults, [&](const auto& entry) {
    const auto& [name, chosen] = entry;
    return is_wanted(name) && !exchange_variable(name, "", chosen.value);
  });
}

// A buffer holds eight chunks. NCCL cuts other chunks down to fit, but those of NVLSTree would run
// over, as when the user has made the buffer smaller than the profile's.
void drop_oversized_chunks(Defaults& defaults) {
  const auto by_profile = [&](const char* name) {
    return static_cast<long long>(parse_count(value_of(defaults, name)).value_or(0));
  };
  const long long given = nccl_number("NCCL_BUFFSIZE", by_profile("NCCL_BUFFSIZE"));
  const long long buffer = given > 0 ? given : usual_nccl_buffer;
  for (const char* name : {"NCCL_NVLS_CHUNKSIZE", "NCCL_NVLSTREE_MAX_CHUNKSIZE"}) {
    if (by_profile(name) > buffer / 8) defaults.erase(name);
  }
}

}  // namespace

std::string_view value_of(const Defaults& defaults, std::string_view name) {
  const auto found = defaults.find(name);
  return found == defaults.end() ? std::string_view() : found->second.value;
}

void drop_overruled(const Settings& settings, Defaults& defaults) {
  if (settings.latency) defaults.erase("latency");
  if (settings.speed) defaults.erase("speed");
  if (!settings.nics.empty()) defaults.erase("distant-nics");
}

bool is_libfabric_variable(std::string_view name) { return name.starts_with("FI_"); }

bool is_nccl_variable(std::string_view name) {
  return name.starts_with("NCCL_") || name.starts_with("RCCL_");
}

bool another_network_is_named() {
  const std::string_view network = trimmed(variable("NCCL_NET"));
  return !network.empty() && !is_one_of(network, "Libfabric,AWS Libfabric,OFI,weft");
}

void set_libfabric_defaults(Defaults& defaults) { set_defaults(defaults, is_libfabric_variable); }

void set_nccl_defaults(Defaults& defaults) {
  drop_oversized_chunks(defaults);
  set_defaults(defaults, is_nccl_variable);
}

std::string defaults_text(const Defaults& defaults) {
  std::map<std::string, std::string> by_file;
  for (const auto& [name, chosen] : defaults) {
    std::string& list = by_file[chosen.file];
    list += format("{}{}={}", list.empty() ? "" : ", ", name, chosen.value);
  }
  std::string text;
  for (const auto& [file, list] : by_file) {
    text += format("{}{} ({})", text.empty() ? "" : "; ", list, printable(file));
  }
  return text;
}

bool set_variable(const char* name, std::string_view value, std::string_view reason,
                  std::string_view replacing) {
  if (!exchange_variable(name, replacing, value)) return false;
  log::info("Setting {} environment variable to {}: {}", name, value, reason);
  return true;
}

}  // namespace weft
