// A random network as plain data. One seed always gives the same one.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace weft::test::networks {

struct Address {
  std::string subnet;  // the text before `number`, such as "198.18.3." or "fd00:3::"
  unsigned number;
  unsigned prefix_bits;

  bool ipv6() const { return subnet.ends_with(':'); }
  std::string text() const { return subnet + std::to_string(number); }
  bool operator==(const Address&) const = default;
};

struct Nic {
  std::string name;
  // The switch or cable that it is plugged into. A stub, such as a container bridge, has none.
  std::string segment;
  std::vector<Address> addresses;
  unsigned megabits = 0;  // a second, in each direction
  unsigned mtu = 1500;
  unsigned port_mtu = 1500;  // of the switch's port, which silently drops what is larger
  bool dead = false;         // the port keeps its carrier and forwards nothing

  bool stub() const { return segment.empty(); }
};

struct Host {
  std::string name;
  std::vector<Nic> nics;
  unsigned milliseconds = 0;  // that its distance adds to a round trip

  bool owns(const Address& address) const;
};

struct Drawing {
  std::vector<Host> hosts;
  // A NIC answers ARP only for its own address. By default Linux answers for all of the host's.
  bool strict_arp = false;

  // A line for each host.
  std::vector<std::string> lines() const;
};

Drawing draw(uint64_t seed);

}  // namespace weft::test::networks
