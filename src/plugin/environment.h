// NCCL's variables, which it reads after the plugin's init. One is set only where the user left it
// unset or empty, and with a log line.
#pragma once

#include "fabric/inventory.h"

namespace weft {

// Sets the profiles' defaults, NCCL_PROTO and NCCL_TOPO_FILE, and gives each device the values that
// are then in force.
void prepare_nccl(Inventory& inventory);

}  // namespace weft
