// NCCL's calls on the data path, and how each moves the whole device along. The caller holds the
// device's lock.
#pragma once

#include "link/peers.h"
#include "message/receiver.h"
#include "message/sender.h"

namespace weft {

// These leave `request` null when the caller should try again.
Status post_send(Peers& peers, Sender& sender, const Buffer& buffer, Request*& request);
Status post_receive(Peers& peers, Receiver& receiver, std::span<const Buffer> buffers,
                    Request*& request);

// A request that is reported done has ended.
Status test_request(Peers& peers, Request& request, bool& done, int* sizes);

}  // namespace weft
