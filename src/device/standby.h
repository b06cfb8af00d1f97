// Which other NICs of the host stand in for a device while none of its own reaches a peer.
#pragma once

#include <span>
#include <vector>

#include "fabric/nic.h"

namespace weft {

// The nearest few of `candidates` that can do all that `rails` can, and are not among them.
std::vector<Nic> choose_standbys(std::span<const Nic> rails, std::vector<Nic> candidates);

}  // namespace weft
