// The profiler lives from its first `init` to its last `finalize`, with or without the network.
#pragma once

#include <optional>

#include "plugin/kernel_times.h"
#include "weft/abi/common.h"

namespace weft {

extern constinit KernelTimes kernel_times;

// Returns the place of the communicator's log, or nothing where the profiler is off.
std::optional<size_t> start_recording(CommunicatorReport communicator, int& mask, int table_version,
                                      abi::Logger logger);
void stop_recording(OperationLog& log);

// NCCL 2.27 does not look for a profiler in the network's library, so this names that library in
// NCCL_PROFILER_PLUGIN, unless the user has a profiler. `logger` shows which NCCL is calling.
void offer_profiler(abi::Logger logger);

}  // namespace weft
