// A team across hosts.
#pragma once

#include "tools/team/team.h"

namespace weft {

struct Meeting {
  std::string root;  // HOST or HOST:PORT. The first process to listen there is the hub
  size_t size = 2;
  std::optional<size_t> rank;  // empty to be numbered in order of arrival
  std::string job;             // tells one launch from another, and moves the default port
  std::string terms;           // options that must be the same everywhere
  std::chrono::microseconds patience{};
};

struct HostAndPort {
  std::string host;
  std::optional<uint16_t> port;
};

// HOST, HOST:PORT, [IPv6]:PORT or a bare IPv6 address. Empty if the port is bad.
std::optional<HostAndPort> parse_host_and_port(std::string_view text);

inline constexpr unsigned default_port = 27400;

// Waits until everyone has come or patience has run out; whoever is absent then is left out of the
// team. Throws if this process cannot join.
Team meet(const Meeting& meeting);

}  // namespace weft
