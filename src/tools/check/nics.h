// What a host knows of its own NICs, beyond what the plugin reports.
#pragma once

#include <vector>

#include "host/interfaces.h"
#include "tools/net_table.h"

namespace weft {

// Ranks exchange it as it stands.
struct NicTraits {
  IpAddress address;
  uint8_t prefix_bits = 0;  // 0 for a NIC that is not an IP interface
  bool is_virtual = false;  // a bridge or tunnel with no hardware under it

  bool has_address_of(const NicTraits& other) const;
  // Whether the two have different addresses in one subnet, and so are meant to reach each other.
  bool is_neighbour_of(const NicTraits& other) const;
};

std::vector<NicTraits> traits_of(const std::vector<NetProperties>& devices);

}  // namespace weft
