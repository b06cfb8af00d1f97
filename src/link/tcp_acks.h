// When TCP acknowledges a frame that has brought a message.
//
// Unless a frame goes back first, Linux sends the acknowledgement from inside a `recv`: that of the
// next frame, or of the same one where frames go only one way. This takes as long as a send, and
// libfabric reports the frame only afterwards. So Weft has it sent while the GPU works on the
// message.
#pragma once

#include <utility>

#include "link/link.h"

namespace weft {

// One for each device, whose lock guards it.
class TcpAcks {
 public:
  // It does nothing unless each link has a socket to itself.
  explicit TcpAcks(bool own_sockets) : own_sockets_(own_sockets) {}

  // The frame that is being read holds a message.
  void note_message() { has_message_ = own_sockets_; }
  void on_frame_read(Link& link) {
    if (!std::exchange(has_message_, false)) return;
    // There is seldom time for more than one before the next message has to go.
    if (!waiting_.empty()) waiting_.front().unlink();
    if (link.count_unanswered() >= one_way_run) return link.send_tcp_ack();
    waiting_.push_back(link);
    has_posted_ = false;
  }

  // NCCL's next request may be an answer, which would carry the acknowledgement and must not wait
  // behind it. So it goes at the first idle poll after that request.
  void on_request() { has_posted_ = true; }
  void on_idle_poll() {
    if (waiting_.empty() || !has_posted_) return;
    Link& link = waiting_.front();
    link.unlink();
    link.send_tcp_ack();
  }

 private:
  // After so many messages without an answer none is expected, as in a ring.
  static constexpr unsigned one_way_run = 3;

  const bool own_sockets_;
  bool has_message_ = false;
  bool has_posted_ = false;
  List<Link> waiting_;  // at most one
};

}  // namespace weft
