#include "host/nccl_conf.h"

#include <cerrno>
#include <cstdlib>

#include "base/settings_values.h"
#include "base/text.h"
#include "host/environment.h"
#include "host/files.h"

namespace weft {
namespace {

// NCCL cuts a line at its first '=', and takes both sides exactly as they stand.
void adopt_line(std::string_view line, const std::string& path, size_t number, NcclConf& conf) {
  if (line.ends_with('\r')) line.remove_suffix(1);
  if (trimmed(line).empty() || trimmed(line).starts_with('#')) return;
  const auto complain = [&](const char* problem) {
    conf.problems.push_back(
        format("{}, line {}: '{:.80}' {}", printable(path), number, printable(line), problem));
  };
  const size_t equals = line.find('=');
  const std::string name(line.substr(0, equals));
  if (equals == line.npos || printable(name) != name || name.find_first_of(" :") != name.npos) {
    return complain("has no effect: NCCL takes NAME=VALUE, with nothing else before the '='");
  }
  const std::string value(line.substr(equals + 1));
  if (!name.starts_with("WEFT_") && (trimmed(value) != value || value.find(" #") != value.npos)) {
    complain("has spaces, quotes or a comment, which NCCL takes for part of the value");
  }
  if (std::getenv(name.c_str()) == nullptr && setenv(name.c_str(), value.c_str(), 0) == 0) {
    conf.file_of[name] = path;
  }
}

bool adopt_file(const std::string& path, NcclConf& conf) {
  const std::optional<std::string> text = read_file(path);
  if (!text) return false;
  size_t number = 0;
  for (size_t start = 0, end = 0; end != text->npos; start = end + 1) {
    end = text->find('\n', start);
    adopt_line(std::string_view(*text).substr(start, end - start), path, ++number, conf);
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
