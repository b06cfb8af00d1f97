#include "tools/output.h"

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdarg>
#include <cstdio>

#include "base/settings_values.h"
#include "base/status.h"
#include "host/environment.h"

namespace weft {

const char* program_name = "weft";

void print_text(std::string_view text) {
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0) {
    throw Error(Status::system_error, "cannot write the output: {}", errno_text(errno));
  }
}

void print_table(const std::vector<Row>& rows, std::string_view alignment) {
  std::vector<size_t> widths;
  for (const Row& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], row[i].size());
  }
  std::string text;
  for (const Row& row : rows) {
    std::string line;
    for (size_t i = 0; i < row.size(); ++i) {
      const std::string padding(widths[i] - row[i].size(), ' ');
      const bool left = alignment[std::min(i, alignment.size() - 1)] == '<';
      line += (left ? row[i] + padding : padding + row[i]) + "  ";
    }
    text += line.erase(line.find_last_not_of(' ') + 1) + '\n';
  }
  print_text(text);
}

std::string si_text(double value, std::string_view unit) {
  constexpr std::array prefixes = {"n", "u", "m", "", "k", "M", "G", "T", "P"};
  if (!(value > 0)) return format("0 {}", unit);
  size_t prefix = 3;
  // Only time comes in fractions.
  for (; unit == "s" && value < 1 && prefix > 0; --prefix) value *= 1000;
  for (; value >= 999.5 && prefix + 1 < prefixes.size(); ++prefix) value /= 1000;
  const int decimals = value >= 99.95 || (unit == "B" && prefix == 3) ? 0 : value >= 9.995 ? 1 : 2;
  return format("{:.{}f} {}{}", value, decimals, prefixes[prefix], unit);
}

void complain(std::string_view line) noexcept {
  std::fprintf(stderr, "%s: %.*s\n", program_name, static_cast<int>(line.size()), line.data());
}

abi::LogLevel wanted_log_level() {
  const std::string wanted = lower_case(variable("NCCL_DEBUG"));
  return wanted == "info" || wanted == "trace" ? abi::LogLevel::trace : abi::LogLevel::warn;
}

void log_to_stderr(abi::LogLevel level, unsigned long, const char*, int, const char* pattern, ...) {
  if (level > wanted_log_level()) return;
  std::array<char, 2048> line{};
  va_list arguments;
  va_start(arguments, pattern);
  std::vsnprintf(line.data(), line.size(), pattern, arguments);
  va_end(arguments);
  complain(line.data());
}

}  // namespace weft
