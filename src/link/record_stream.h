// The two streams of records between us and a peer. Each record arrives once and in order, in
// frames that may be lost with a link and are then repeated on another.
//
// A frame is normally sent as a message. But where the peer is known to be looking for the records,
// and the NIC can, the frame is written into the peer's ring instead. The ring is only a short cut:
// what is not acknowledged soon goes again as a message.
#pragma once

#include "link/batching.h"
#include "link/early_memory.h"
#include "link/inbox.h"
#include "link/links.h"

namespace weft {

struct HasUnsent;
struct AwaitsRing;

// The device's lock guards it.
class RecordStream : public Hook<HasUnsent>, public Hook<AwaitsRing> {
 public:
  class Reader {
   public:
    virtual void on_records(wire::Bytes records) = 0;
    virtual void reject(const char* what) = 0;

   protected:
    ~Reader() = default;
  };

  // All the streams of one device. A stream puts itself on the lists, and Peers serves those.
  struct Set {
    explicit Set(const Tuning& tuning)
        : needs_proof(tuning.queues_frames), batching(tuning.frames_are_costly) {}

    // A frame counts as having left only once the kernel or the peer is known to have it.
    bool needs_proof;

    Batching batching;
    List<RecordStream, HasUnsent> with_unsent;
    List<RecordStream, AwaitsRing> awaiting_ring;
    EarlyMemory memory;
  };

  RecordStream(Set& set, Reader& reader, Links& links, const Agreement& agreement,
               const AwakeClock& clock);

  // `token` is our name for the peer, which writes its frames at `ring`.
  void use_ring(const std::byte* ring, uint64_t token);

  template <class Body>
  void append(const Body& body, wire::Bytes tail = {}, Due due = Due::now) {
    append_expected(body, tail, due);
    ring_allowed_from_ = outbox_.end();
  }
  // For a record that the peer looks for whenever it needs it. Its size is a multiple of 8.
  template <class Body>
  void append_expected(const Body& body, wire::Bytes tail, Due due) {
    outbox_.append(body, tail);
    send_soon(due);
  }

  // Has what is unsent go out.
  void send_soon(Due due = Due::now) {
    if (due == Due::any_time) return;
    const uint64_t deadline = set_.batching.deadline(due, round_trip_);
    const bool listed = Hook<HasUnsent>::linked();
    deadline_ = listed ? std::min(deadline_, deadline) : deadline;
    if (!listed) set_.with_unsent.push_back(*this);
  }
  // The same, with a frame even if it has only an acknowledgement to carry.
  void acknowledge_soon(Due due = Due::now) {
    acknowledgement_due_ = true;
    send_soon(due);
  }
  bool due() const { return set_.batching.has_passed(deadline_); }
  void send();
  // Company saves a frame, but not the time for which an idle wire could have carried the records.
  void send_if_worth_a_frame() {
    if (link_ != nullptr && link_->path().estimate.outlasts_a_call(outbox_.end() - outbox_.next()))
      send();
  }
  void tick(Time now);

  // Whether everything is acknowledged, both ways.
  bool is_quiet() const {
    return outbox_.acknowledged() == outbox_.end() && told_ == inbox_.received() &&
           (ring_ == nullptr || !ring_has_frame());
  }

  // Whether a record that is appended now can leave without waiting for an acknowledgement.
  bool has_room() const { return outbox_.end() - outbox_.acknowledged() < Outbox::window; }
  void trim() { outbox_.trim(); }

  const Outbox& outbox() const { return outbox_; }
  // Up to here the stream has left this process, as far as the provider can tell.
  uint64_t left() const {
    return set_.needs_proof ? std::max(flushed_, outbox_.acknowledged()) : outbox_.sent();
  }
  void on_flushed(uint64_t position) { flushed_ = std::max(flushed_, position); }
  uint64_t received() const { return inbox_.received(); }
  void on_acknowledgement(uint64_t position);
  // The peer has acted on the record that ends at `position`, so it has all up to there.
  void note_received(uint64_t position) {
    if (position <= outbox_.acknowledged()) return;
    outbox_.acknowledge(position);
    progress_at_ = clock_.now();
  }

  void on_frame(const wire::Frame& frame, wire::Bytes records);
  void on_records(uint64_t offset, wire::Bytes records);

  // Returns whether it may have found a frame.
  bool read_ring() {
    if (ring_ == nullptr || !ring_has_frame()) return false;
    read_ring_frames();
    return true;
  }
  // The device's polls read the ring for as long as anybody awaits it.
  void await_ring();
  void stop_awaiting_ring(unsigned count = 1) { ring_waiters_ -= count; }
  bool awaits_ring() const { return ring_waiters_ > 0 || inbox_.has_gap(); }

  // The link that messages go over, if any.
  Link* link() const { return link_; }
  Time linked_at() const { return linked_at_; }
  // Since when something has waited in vain to be acknowledged.
  Time waiting_since() const { return progress_at_; }

  // Sends what is unacknowledged over the sideband as well.
  void spill(Sideband& sideband);
  // Repeats what was spilled, unless it has been acknowledged.
  void spill_again(Sideband& sideband) {
    if (std::exchange(spilled_, 0) > outbox_.acknowledged()) spill(sideband);
  }

 private:
  void choose_link();
  bool write_to_ring();
  bool ring_has_frame() const {
    const auto expected = static_cast<uint32_t>(inbox_.received());
    return std::memcmp(ring_ + wire::ring_place(expected), &expected, sizeof expected) == 0;
  }
  void read_ring_frames();
  void watch_ring();

  Set& set_;
  Reader& reader_;
  Links& links_;
  const Agreement& agreement_;
  const AwakeClock& clock_;
  Outbox outbox_;
  Inbox inbox_;

  Link* link_ = nullptr;
  uint32_t link_epoch_ = 0;
  uint64_t deadline_ = 0;
  uint64_t told_ = 0;  // what our last frame acknowledged
  bool acknowledgement_due_ = false;
  uint64_t flushed_ = 0;
  uint64_t spilled_ = 0;
  Time linked_at_{};
  Time round_trip_{};  // of the link, at the last tick
  Time progress_at_;

  uint64_t ring_allowed_from_ = 0;
  uint64_t ring_used_until_ = 0;
  size_t ring_turn_ = 0;
  const std::byte* ring_ = nullptr;
  uint64_t token_ = 0;
  unsigned ring_waiters_ = 0;
};

}  // namespace weft
