// What the network, CollNet and tuner tables share while NCCL makes a communicator.
#pragma once

#include <atomic>
#include <cstdint>

#include "device/engine.h"

namespace weft {

// NCCL calls the three tables' `init`, and CollNet's `reduceSupport`, on the thread that makes the
// communicator. It skips the first two for a split that shares its parent's resources.
struct CommunicatorInMaking {
  uint64_t id = 0;
  uint64_t context = 0;  // the network table's; 0 if there is no such communicator
};
inline constinit thread_local CommunicatorInMaking in_making;

// Whether NCCL has been given Weft's CollNet. No other can then be in the process.
inline constinit std::atomic<bool> collnet_is_offered = false;

// Whether NCCL has looked for Weft's tuner in vain. It never looks again.
inline constinit std::atomic<bool> tuner_was_withheld = false;

bool collnet_is_enabled();
// Only Weft's own tuner keeps large operations off its CollNet.
bool nccl_takes_our_tuner();

// CollNet and the tuner are only for NCCL over IP, since nothing else has been measured.
bool is_tunable(const Nic& nic);
bool is_tunable(Engine& engine);

}  // namespace weft
