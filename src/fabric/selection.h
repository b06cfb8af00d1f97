// Applies the user's lists of NICs.
#pragma once

#include <vector>

#include "base/settings.h"
#include "fabric/nic.h"

namespace weft {

// Drops what WEFT_NICS or WEFT_EXCLUDE_INTERFACES leaves out. A name in those, or in
// NCCL_SOCKET_IFNAME, that matches nothing on this host draws a warning.
void drop_unwanted(std::vector<Nic>& nics, const Settings& settings);

}  // namespace weft
