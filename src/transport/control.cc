#include "transport/control.h"

#include "transport/session.h"

namespace weft {

void Control::choose_link() {
  if (link_ != nullptr && link_->up() && link_->epoch() == link_epoch_) return;
  link_ = nullptr;
  for (Link* lead : session_.links().leads()) {
    if (!lead->up()) continue;
    link_ = lead;
    link_epoch_ = lead->epoch();
    linked_at_ = resources_.clock.now();
    // Records and acknowledgements alike may have been lost with the last one.
    outbox_.rewind();
    told_ = 0;
    return;
  }
}

void Control::flush() {
  choose_link();
  held_credit_ = 0;
  while (link_ != nullptr && (outbox_.can_send() || told_ != inbox_.received())) {
    const size_t room = session_.terms().frame_size - sizeof(wire::Frame);
    const wire::Bytes records =
        outbox_.can_send() ? outbox_.slice(outbox_.next(), room) : wire::Bytes{};
    if (!send_frame(*link_, 0, records)) return hurry();
    outbox_.mark_sent(records.size());
    told_ = inbox_.received();
  }
  if (link_ != nullptr && outbox_.next() < outbox_.end()) return hurry();  // the window is full
  unlink();
}

bool Control::send_frame(Link& link, uint16_t flags, wire::Bytes records) {
  FrameOp* frame = link.take_frame();
  if (frame == nullptr) return false;
  const wire::Frame header{session_.their_token(),
                           outbox_.next(),
                           inbox_.received(),
                           link.epoch(),
                           static_cast<uint16_t>(link.index()),
                           flags};
  std::memcpy(frame->data, &header, sizeof header);
  if (!records.empty()) std::memcpy(frame->data + sizeof header, records.data(), records.size());
  frame->size = sizeof header + records.size();
  link.submit(*frame);
  return true;
}

void Control::greet(Link& link, bool answering) {
  const bool asking = !answering || !link.up();
  send_frame(link, (asking ? wire::Frame::ping : 0) | (answering ? wire::Frame::pong : 0), {});
}

void Control::tend(Time now) {
  if (outbox_.acknowledged() == outbox_.end()) progress_at_ = now;
  flush();
}

void Control::on_frame(const wire::Frame& frame, wire::Bytes records) {
  if (frame.received > outbox_.acknowledged()) {
    if (!outbox_.acknowledge(frame.received)) return session_.reject("acknowledgement");
    progress_at_ = resources_.clock.now();
  }
  if (records.empty()) return;
  // A repeat means that our acknowledgement was lost.
  if (frame.offset < inbox_.received()) told_ = 0;
  on_records(frame.offset, records);
  const uint64_t untold = inbox_.received() - told_;
  if (untold >= Outbox::window / 4) hurry(untold < Outbox::window / 2 ? Due::when_idle : Due::now);
}

void Control::on_records(uint64_t offset, wire::Bytes records) {
  const bool fits = inbox_.accept(offset, records, [&](wire::Bytes run) {
    while (!run.empty() && !session_.failed()) {
      const auto record = wire::take_record(run);
      if (!record || !session_.on_record(*record)) session_.reject("record");
    }
  });
  if (!fits) session_.reject("frame");
}

bool Control::safe_until(uint64_t position) const {
  return std::max(outbox_.acknowledged(), spilled_) >= position;
}

void Control::spill() {
  spilled_ = std::max(spilled_, outbox_.acknowledged());
  while (spilled_ < outbox_.end()) {
    const wire::Bytes records = outbox_.slice(spilled_, wire::largest_note - sizeof(wire::Spill));
    session_.line().send(wire::Spill{spilled_}, records);
    spilled_ += records.size();
  }
}

}  // namespace weft
