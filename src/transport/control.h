// Carries a session's stream in frames, over whichever link is up.
//
// Where the CPU moves the bytes, a frame holds up NCCL's thread at both ends for as long as 32 KiB
// of data would. So records are not sent as they are written: all leave together once any is due,
// or else when the device is tended.
#pragma once

#include <algorithm>

#include "transport/connection.h"
#include "transport/link.h"
#include "transport/resources.h"
#include "transport/stream.h"

namespace weft {

enum class Due {
  now,        // at the next poll
  when_idle,  // the peer will want it, but has other work meanwhile
  any_time,   // nobody waits for it
};

class Control : public Hook<> {
 public:
  Control(Session& session, Resources& resources)
      : session_(session), resources_(resources), inbox_(resources.memory) {}

  template <class Body>
  void say(const Body& body, wire::Bytes tail = {}, Due due = Due::now) {
    outbox_.append(body, tail);
    hurry(due);
  }

  // Has a frame sent, if only to acknowledge.
  void hurry(Due due = Due::now) {
    if (due == Due::any_time) return;
    const bool waits = due == Due::when_idle && resources_.tuning.cpu_copies;
    const uint64_t at = resources_.poll_clock + (waits ? patience : 0);
    due_at_ = linked() ? std::min(due_at_, at) : at;
    if (!linked()) resources_.unflushed.push_back(*this);
  }
  bool due() const { return due_at_ <= resources_.poll_clock; }

  // Grants return the sender's credit, so not too many may wait.
  void add_credit(size_t weight) {
    held_credit_ += weight;
    if (held_credit_ >= early_budget / 4) hurry();
  }

  const Outbox& outbox() const { return outbox_; }
  // The link that the stream is on, if any.
  Link* link() const { return link_; }
  Time linked_at() const { return linked_at_; }
  // Since when something has waited in vain to be acknowledged.
  Time waiting_since() const { return progress_at_; }

  void flush();
  void tend(Time now);
  // Sends a frame without records. It asks for an answer unless it is one on a link that is up.
  void greet(Link& link, bool answering);

  void on_frame(const wire::Frame& frame, wire::Bytes records);
  void on_records(uint64_t offset, wire::Bytes records);

  // Whether the stream up to `position` will arrive even if this process ends now.
  bool safe_until(uint64_t position) const;
  // Makes it so, by the line.
  void spill();

 private:
  // Some tens of microseconds.
  static constexpr uint64_t patience = 48 * idle_poll;

  void choose_link();
  bool send_frame(Link& link, uint16_t flags, wire::Bytes records);

  Session& session_;
  Resources& resources_;
  Outbox outbox_;
  Inbox inbox_;
  Link* link_ = nullptr;
  uint32_t link_epoch_ = 0;
  uint64_t told_ = 0;  // what our last frame acknowledged
  uint64_t spilled_ = 0;
  uint64_t due_at_ = 0;  // in Resources::poll_clock
  size_t held_credit_ = 0;
  Time linked_at_{};
  Time progress_at_{};
};

}  // namespace weft
