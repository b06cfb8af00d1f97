// What the environment tells of the job that this process is part of.
#pragma once

#include <cstddef>
#include <cstdint>

namespace weft {

// How many ranks the launcher has started, which is the same on each of them. 1 without a launcher.
size_t job_size();

// Equal in the processes that NCCL takes to be on one host.
uint64_t host_id();

}  // namespace weft
