// What one host can send to another, worked out from the drawing alone.
#pragma once

#include <bitset>

#include "networks/drawing.h"

namespace weft::test::networks {

// Some of a host's NICs, by position.
using NicSet = std::bitset<4>;
inline constexpr NicSet every_nic{0b1111};

struct Hop {
  const Host& from;
  const Host& to;

  // In Mbit/s of TCP payload, while nothing else is sent: the maximum flow from those NICs of the
  // sender to those of the receiver, in which only the NICs limit the rate. Two NICs are joined if
  // small packets cross between them, and the smaller of their MTUs fits both ports.
  double capacity(NicSet senders = every_nic, NicSet receivers = every_nic) const;

  // Small packets cross between two live ports of one segment whose NICs have addresses in one
  // subnet, unless either address is also the other host's own. There are no routers.
  bool passes_small_packets() const;
};

}  // namespace weft::test::networks
