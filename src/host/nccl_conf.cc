#include "host/nccl_conf.h"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>

#include "base/settings_values.h"
#include "base/status.h"
#include "host/environment.h"
#include "host/files.h"

namespace weft {
namespace {

constexpr size_t largest_file = 1 << 20;
constexpr ptrdiff_t most_lines = 10'000;
constexpr size_t longest_value = 1023;  // NCCL drops the rest

// NCCL cuts a line at its first '=', and takes both sides exactly as they stand.
void adopt_line(std::string_view line, const std::string& path, size_t number, NcclConf& conf) {
  if (line.ends_with('\r')) line.remove_suffix(1);
  const auto complain = [&](const char* problem) {
    conf.problems.push_back(
        format("{}, line {}: '{:.80}' {}", printable(path), number, printable(line), problem));
  };
  if (trimmed(line).find('\r') != line.npos) {
    complain("is one line to NCCL, which ends a line only at a line feed");
  }
  if (trimmed(line).empty() || trimmed(line).starts_with('#')) return;
  const size_t equals = line.find('=');
  const std::string name(line.substr(0, equals));
  if (equals == line.npos || printable(name) != name || name.find_first_of(" :") != name.npos) {
    return complain("has no effect: NCCL takes NAME=VALUE, with nothing else before the '='");
  }
  const std::string value(line.substr(equals + 1, longest_value));
  if (line.size() - equals - 1 > longest_value) complain("is cut by NCCL to a value of 1023 bytes");
  if (!name.starts_with("WEFT_") && (trimmed(value) != value || value.find(" #") != value.npos)) {
    complain("has spaces, quotes or a comment, which NCCL takes for part of the value");
  }
  if (std::getenv(name.c_str()) == nullptr && setenv(name.c_str(), value.c_str(), 0) == 0) {
    conf.file_of[name] = path;
  }
}

void adopt_text(std::string_view text, const std::string& path, NcclConf& conf) {
  if (std::ranges::count(text, '\n') > most_lines) {
    throw Error(Status::invalid_usage, "it has more than the limit of {} lines", most_lines);
  }
  size_t number = 0;
  for (size_t start = 0, end = 0; end != text.npos; start = end + 1) {
    end = text.find('\n', start);
    adopt_line(text.substr(start, end - start), path, ++number, conf);
  }
}

// Returns false, with errno set, for a file that NCCL cannot open either.
bool adopt_file(const std::string& path, NcclConf& conf) {
  if (access(path.c_str(), R_OK) != 0) return false;
  try {
    adopt_text(read_input(path, largest_file), path, conf);
  } catch (const Error& error) {
    conf.refusals.push_back(format("{} is not read: {}", printable(path), error.what()));
  }
  return true;
}

NcclConf adopt_files() {
  NcclConf conf;
  const std::string named(variable("NCCL_CONF_FILE"));
  if (named.empty()) {
    if (!variable("HOME").empty()) adopt_file(format("{}/.nccl.conf", variable("HOME")), conf);
  } else if (!adopt_file(named, conf)) {
    conf.problems.push_back(
        format("NCCL_CONF_FILE={} has no effect: {}", printable(named), errno_text(errno)));
  }
  adopt_file("/etc/nccl.conf", conf);
  return conf;
}

}  // namespace

const NcclConf& adopt_nccl_conf() {
  static const NcclConf conf = adopt_files();
  return conf;
}

}  // namespace weft
