// When TCP acknowledges a frame.
//
// Left alone, Linux sends the acknowledgement from inside the `recv` that reads the frame. That
// takes as long as a send, and libfabric reports the frame only afterwards. So Weft has it held
// back, and sent while the GPU works on the message.
#pragma once

#include "nic/connected_endpoint.h"

namespace weft {

// One for each device, whose lock guards it.
class DelayedAcks {
 public:
  void on_frame(ConnectedEndpoint& endpoint) {
    const unsigned frames = endpoint.count_frame();
    // A sender whose window is small would stop until TCP's own timer ran out.
    if (frames >= most_unacknowledged) return endpoint.acknowledge();
    waiting_.push_back(endpoint);
    may_send_ = frames > 1;
  }
  // NCCL's next request may be an answer, which must not wait behind the acknowledgement. So that
  // goes at the first idle poll after the request.
  void on_request() { may_send_ = true; }
  void on_idle_poll() {
    if (!waiting_.empty() && may_send_) send_first();
  }
  // For a tick.
  void send_all() {
    while (!waiting_.empty()) send_first();
  }

 private:
  static constexpr unsigned most_unacknowledged = 4;

  [[gnu::noinline]] void send_first() {
    ConnectedEndpoint& endpoint = waiting_.front();
    endpoint.unlink();
    endpoint.acknowledge();
  }

  bool may_send_ = false;
  List<ConnectedEndpoint> waiting_;
};

}  // namespace weft
