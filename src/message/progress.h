// NCCL's `test`: it reports a request that is done, and otherwise moves the whole device along.
#pragma once

#include "link/peers.h"
#include "message/receiver.h"
#include "message/sender.h"

namespace weft {

// The caller holds the device's lock. A request that is reported done has ended.
Status test_request(Peers& peers, Request& request, bool& done, int* sizes);

}  // namespace weft
