// When TCP acknowledges a frame.
//
// Left alone, Linux sends the acknowledgement from inside the `recv` that reads the frame. That
// takes as long as a send, and libfabric reports the frame only afterwards. So Weft has it held
// back, and sent while the GPU works on the message, or while the peer works on the answer. It
// cannot ride on that answer, since each connection carries bytes one way.
#pragma once

#include <utility>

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
    has_new_frame_ = true;
  }
  // NCCL's next request may be an answer, which must not wait behind the acknowledgement. So that
  // goes after the request, at the first poll that brings no frame. To wait for an idle poll would
  // be too late: the acknowledgement would then still be leaving when the peer's next frame comes.
  void on_request() {
    may_send_ = true;
    has_new_frame_ = false;
  }
  void on_poll() {
    if (!waiting_.empty() && !std::exchange(has_new_frame_, false) && may_send_) send_first();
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
  bool has_new_frame_ = false;  // since the last request or `on_poll`
  List<ConnectedEndpoint> waiting_;
};

}  // namespace weft
