// The few classes into which paths fall. The tuner's choices change the last bits of a sum, so they
// follow a path's class, which noise does not move, and never a measurement itself.
#pragma once

#include "base/clock.h"
#include "base/settings.h"

namespace weft {

// The round trip of the class for a measured one. `last` is that of the class which the same hosts
// had before, or zero. It is kept until the path has clearly changed.
std::chrono::microseconds classify_round_trip(Time measured, std::chrono::microseconds last);

// The NCCL_BUFFSIZE with which a ring fills the path, from NCCL's usual size to four times that.
size_t buffer_to_fill(const PathClass& path);

}  // namespace weft
