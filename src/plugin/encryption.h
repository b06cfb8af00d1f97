// Whether the process encrypts.
#pragma once

#include <span>

#include "fabric/inventory.h"
#include "weft/abi/common.h"

namespace weft {

// Gives `on` or `off`. On a fabric whose data Weft cannot encrypt, `on` concerns the sideband
// alone. NCCL has called the network table of `version` with `logger`. Throws rather than let the
// process send in the clear what the user has asked it to encrypt.
Choice choose_encryption(const Settings& settings, std::span<const DevicePlan> devices,
                         abi::Logger logger, int version);

}  // namespace weft
