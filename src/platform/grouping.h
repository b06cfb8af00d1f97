// Which NICs become the rails of one device.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "platform/topology.h"

namespace weft {

inline constexpr size_t max_rails = 8;

struct NicGroup {
  std::vector<size_t> members;  // indices of 1 to max_rails NICs, in the order of their bus ids
  int rail_id = -1;             // -1 off the PCI tree
};

// `bus_ids` has an entry for each usable NIC, empty if it is not on PCI. The NICs under a switch
// are shared out among its GPUs, and any other NIC stands alone. Groups are formed and numbered as
// if all NICs of the same models were usable, so a host that lacks one still agrees with its peers.
// `rails`, if given, is the size of every group but the last, whatever the tree.
std::vector<NicGroup> group_nics(const Topology& topology, const std::vector<std::string>& bus_ids,
                                 std::optional<size_t> rails = {});

bool shares_switch_with_gpu(const Topology& topology, const std::string& bus_id);

}  // namespace weft
