#include "contender.h"

#include <sstream>

#include "base/status.h"
#include "host/files.h"
#include "system.h"
#include "tools/installation.h"

namespace weft::bench {
namespace {

std::string find_weft() {
  std::string library = own_library();
  if (exists(library)) return resolve_path(library);
  throw Error(Status::invalid_argument, "{} is not beside this program: name its file", library);
}

Setup plain_socket() { return {.network = "Socket"}; }

Setup tuned_socket(unsigned threads, unsigned sockets_per_thread, unsigned channels) {
  Setup setup{.network = "Socket",
              .environment = {format("NCCL_SOCKET_NTHREADS={}", threads),
                              format("NCCL_NSOCKS_PERTHREAD={}", sockets_per_thread)}};
  if (channels > 0) setup.environment.push_back(format("NCCL_MIN_NCHANNELS={}", channels));
  return setup;
}

std::vector<Setup> setups_of(const std::string& what) {
  if (what == "weft") return {{.plugin = find_weft(), .is_own_weft = true}};
  if (what == "site") return {Setup{}};
  if (what == "ib") return {{.network = "IB"}};
  if (what == "socket") return {plain_socket()};
  if (what == "socket-best") {
    // The last is what NCCL chooses by itself on AWS, where each flow has a limit.
    return {plain_socket(),        tuned_socket(1, 1, 0), tuned_socket(2, 1, 0),
            tuned_socket(1, 1, 4), tuned_socket(1, 1, 8), tuned_socket(2, 8, 0)};
  }
  if (what == "limit") return {{.streams = 1}, {.streams = 2}, {.streams = 4}, {.streams = 8}};
  if (access(what.c_str(), R_OK) == 0) return {{.plugin = resolve_path(what)}};
  throw Error(Status::invalid_argument,
              "'{}' is not weft, site, ib, socket, socket-best, limit or a plugin's file", what);
}

}  // namespace

std::string Setup::text() const {
  std::string text = streams > 0 ? format(" streams={}", streams) : "";
  for (const std::string& setting : environment) text += " " + setting;
  return text.empty() ? "defaults" : text.substr(1);
}

bool Setup::suits(bool real_hosts) const {
  return real_hosts ? streams == 0 : streams > 0 || !plugin.empty() || network == "Socket";
}

Contender parse_contender(const std::string& text) {
  std::istringstream words(text);
  std::string first;
  words >> first;
  const size_t colon = first.find(':');
  const bool labelled = colon != std::string::npos;
  Contender contender{labelled ? first.substr(0, colon) : text,
                      setups_of(labelled ? first.substr(colon + 1) : first)};
  for (std::string setting; words >> setting;) {
    if (setting[0] == '=' || setting.find('=') == std::string::npos) {
      throw Error(Status::invalid_argument, "in '{}': '{}' is not VARIABLE=value", text, setting);
    }
    for (Setup& setup : contender.setups) setup.environment.push_back(setting);
  }
  return contender;
}

}  // namespace weft::bench
