#include "contender.h"

#include <array>
#include <climits>
#include <sstream>

#include "base/status.h"
#include "system.h"

namespace weft::bench {
namespace {

// Beside this program, or in the build tree that it is in.
std::string find_weft() {
  std::array<char, PATH_MAX> self{};
  checked(readlink("/proc/self/exe", self.data(), self.size() - 1), "find this program");
  const std::string_view program = self.data();
  for (const char* place : {"", "../.libs/"}) {
    std::string path =
        format("{}/{}libnccl-net-weft.so", program.substr(0, program.rfind('/')), place);
    if (access(path.c_str(), R_OK) == 0) return path;
  }
  throw Error(Status::invalid_argument,
              "libnccl-net-weft.so is not built: run make, or name a file");
}

Setup tuned_socket(unsigned threads, unsigned sockets_per_thread, unsigned channels) {
  Setup setup{.environment = {format("NCCL_SOCKET_NTHREADS={}", threads),
                              format("NCCL_NSOCKS_PERTHREAD={}", sockets_per_thread)}};
  if (channels > 0) setup.environment.push_back(format("NCCL_MIN_NCHANNELS={}", channels));
  return setup;
}

std::vector<Setup> setups_of(const std::string& what) {
  if (what == "weft") return {{.plugin = find_weft()}};
  if (what == "socket") return {Setup{}};
  if (what == "socket-best") {
    // The last is what NCCL chooses by itself on AWS, where each flow has a limit.
    return {Setup{},
            tuned_socket(1, 1, 0),
            tuned_socket(2, 1, 0),
            tuned_socket(1, 1, 4),
            tuned_socket(1, 1, 8),
            tuned_socket(2, 8, 0)};
  }
  if (what == "limit") return {{.streams = 1}, {.streams = 2}, {.streams = 4}, {.streams = 8}};
  if (access(what.c_str(), R_OK) == 0) return {{.plugin = what}};
  throw Error(Status::invalid_argument,
              "'{}' is not weft, socket, socket-best, limit or a plugin's file", what);
}

}  // namespace

std::string Setup::text() const {
  std::string text = streams > 0 ? format(" streams={}", streams) : "";
  for (const std::string& setting : environment) text += " " + setting;
  return text.empty() ? "defaults" : text.substr(1);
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
