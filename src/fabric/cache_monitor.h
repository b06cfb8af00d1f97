// The monitor that tells libfabric's registration cache when memory is unmapped. cxi looks every
// buffer up in that cache, and without one it maps and unmaps the buffer at each post.
#pragma once

#include <string>

namespace weft {

// Sets FI_MR_CACHE_MONITOR, unless the user has, and warns if there will be no cache.
void choose_cache_monitor();

// Why the monitor that FI_MR_CACHE_MONITOR names cannot start, with the remedy; or "".
std::string cache_monitor_obstacle();

}  // namespace weft
