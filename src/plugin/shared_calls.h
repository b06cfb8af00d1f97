// The calls that the network tables and the one-sided tables have in common.
#pragma once

#include "base/status.h"

namespace weft {

Status init(void** context, int traffic_class, abi::Logger logger, int version);
Status finalize(void* context);
Status count_devices(int* count);
Status open_listener(void* context, int device, void* handle, void** listener, bool for_group);
Status close_listener(void* listener);

}  // namespace weft
