// The CPUs that this process may use.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

namespace weft {

struct CpuBudget {
  unsigned online = 1;   // in the machine
  unsigned allowed = 1;  // in this thread's affinity mask
  unsigned quota = 1;    // by the tightest cgroup limit above us, at most `online`
  uint64_t mask_id = 0;  // equal in processes whose affinity masks are equal

  // What falls to each of the ranks on the host, of which some have this mask.
  unsigned share(size_t with_this_mask, size_t on_host) const {
    return std::min(allowed / std::max<size_t>(with_this_mask, 1),
                    quota / std::max<size_t>(on_host, 1));
  }
};

CpuBudget cpu_budget();

// Keeps the calling thread, and the memory that it touches first, on a NUMA node. It does nothing
// for node -1, or where the thread's mask has fewer than `cpus_needed` CPUs on that node.
void stay_on_node(int numa_node, unsigned cpus_needed);

// Asks for pages that nobody has touched yet to come from a NUMA node. It does nothing for node -1.
void place_on_node(void* pages, size_t size, int numa_node);

}  // namespace weft
