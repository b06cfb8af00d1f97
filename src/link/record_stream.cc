#include "link/record_stream.h"

namespace weft {
namespace {

// A peer acknowledges at each of its ticks, so by now it has either not looked or found nothing.
constexpr Time time_to_read_ring = 60ms;

// What the records speak of may have been written by the NIC, and must not be read ahead of them.
void order_reads_after_nic_writes() {
#ifdef __aarch64__
  asm volatile("dmb oshld" ::: "memory");
#endif
}

}  // namespace

RecordStream::RecordStream(Set& set, Reader& reader, Links& links, const Agreement& agreement,
                           const AwakeClock& clock)
    : set_(set),
      reader_(reader),
      links_(links),
      agreement_(agreement),
      clock_(clock),
      inbox_(set.memory),
      progress_at_(clock.now()) {}

void RecordStream::use_ring(const std::byte* ring, uint64_t token) {
  ring_ = ring;
  token_ = token;
}

[[gnu::cold, gnu::noinline]] void RecordStream::choose_link() {
  link_ = nullptr;
  for (Link& link : links_) {
    if (!link.leads() || !link.up() || (link_ != nullptr && !link.takes_chunks())) continue;
    link_ = &link;
    if (link.takes_chunks()) break;
  }
  if (link_ == nullptr) return;
  link_epoch_ = link_->epoch();
  linked_at_ = clock_.now();
  // Records and acknowledgements alike may have been lost with the last one.
  outbox_.rewind();
  ring_allowed_from_ = std::max(ring_allowed_from_, outbox_.sent());
  told_ = 0;
  acknowledgement_due_ = true;
}

[[gnu::flatten, gnu::noinline]] void RecordStream::send() {
  if (link_ == nullptr || !link_->up() || link_->epoch() != link_epoch_) choose_link();
  while (link_ != nullptr && outbox_.next() < outbox_.end()) {
    if (agreement_.ring && write_to_ring()) continue;
    if (!outbox_.can_send()) break;
    const wire::Bytes records =
        outbox_.slice(outbox_.next(), agreement_.frame_size - sizeof(wire::Frame));
    if (!link_->send_frame(outbox_.next(), inbox_.received(), records)) break;
    outbox_.mark_sent(records.size());
    told_ = inbox_.received();
  }
  if (acknowledgement_due_ && link_ != nullptr &&
      (told_ == inbox_.received() || link_->send_frame(0, inbox_.received(), {}))) {
    told_ = inbox_.received();
    acknowledgement_due_ = false;
  }
  if (link_ == nullptr || (outbox_.next() == outbox_.end() && !acknowledgement_due_)) {
    Hook<HasUnsent>::unlink();
  } else {
    send_soon();
  }
}

// Writes take the rails in turn, and shun one that is slow to finish them.
bool RecordStream::write_to_ring() {
  if (outbox_.next() < ring_allowed_from_ ||
      outbox_.end() - outbox_.acknowledged() > wire::ring_window) {
    return false;
  }
  Link* best = link_;
  if (const std::vector<Link*>& leads = links_.leads(); leads.size() > 1) {
    if (++ring_turn_ >= leads.size()) ring_turn_ = 0;
    Link* other = leads[ring_turn_];
    if (other->takes_chunks() && other->frames_out() <= best->frames_out()) best = other;
  }
  const size_t room =
      std::min(wire::most_ring_records, agreement_.frame_size - sizeof(wire::Frame));
  const wire::Bytes records = outbox_.slice(outbox_.next(), room);
  if (records.empty() || !best->has_ring() || !best->write_frame(outbox_.next(), records)) {
    return false;
  }
  outbox_.mark_sent(records.size());
  ring_used_until_ = outbox_.next();
  return true;
}

void RecordStream::tick(Time now) {
  if (link_ != nullptr) round_trip_ = link_->path().estimate.round_trip();
  read_ring();
  if (outbox_.acknowledged() == outbox_.end()) progress_at_ = now;
  if (outbox_.acknowledged() < ring_used_until_ && now - progress_at_ > time_to_read_ring) {
    outbox_.rewind();
    ring_used_until_ = 0;
    ring_allowed_from_ = outbox_.end();
  }
  acknowledgement_due_ = true;
  send();
}

void RecordStream::on_acknowledgement(uint64_t position) {
  if (position <= outbox_.acknowledged()) return;
  outbox_.ends_record(position) ? note_received(position) : reader_.reject("acknowledgement");
}

void RecordStream::on_frame(const wire::Frame& frame, wire::Bytes records) {
  on_acknowledgement(frame.received);
  if (records.empty()) return;
  // A repeat means that our acknowledgement was lost.
  if (frame.offset < inbox_.received()) told_ = 0;
  if (frame.offset > inbox_.received()) read_ring();
  on_records(frame.offset, records);
  if (inbox_.has_gap()) watch_ring();
  const uint64_t untold = inbox_.received() - told_;
  if (untold >= Outbox::window / 4) {
    acknowledge_soon(untold < Outbox::window / 2 ? Due::when_idle : Due::now);
  }
}

void RecordStream::on_records(uint64_t offset, wire::Bytes records) {
  if (!inbox_.accept(offset, records, [&](wire::Bytes run) { reader_.on_records(run); })) {
    reader_.reject("frame");
  }
}

void RecordStream::await_ring() {
  ++ring_waiters_;
  watch_ring();
}

void RecordStream::watch_ring() {
  if (ring_ != nullptr && !Hook<AwaitsRing>::linked()) set_.awaiting_ring.push_back(*this);
}

// The NIC may be writing there at this moment, so it is the copy that is checked and used.
[[gnu::flatten, gnu::noinline]] void RecordStream::read_ring_frames() {
  do {
    const uint64_t offset = inbox_.received();
    const std::byte* place = ring_ + wire::ring_place(offset);
    wire::RingFrame header;
    std::memcpy(&header, place, sizeof header);
    std::atomic_signal_fence(std::memory_order_seq_cst);
    if (header.offset != static_cast<uint32_t>(offset) || header.size == 0 ||
        header.size % sizeof(uint64_t) != 0 || header.size > wire::most_ring_records) {
      return;
    }
    std::byte copy[wire::most_ring_records];
    const wire::Bytes records(place + sizeof header, header.size);
    if (header.checksum != wire::copy_with_checksum(copy, records, token_, offset)) return;
    order_reads_after_nic_writes();
    on_records(offset, {copy, header.size});
  } while (ring_has_frame());
}

void RecordStream::spill(Sideband& sideband) {
  spilled_ = std::max(spilled_, outbox_.acknowledged());
  while (spilled_ < outbox_.end()) {
    const wire::Bytes records = outbox_.slice(spilled_, wire::largest_note - sizeof(wire::Spill));
    sideband.send(wire::Spill{spilled_}, records);
    spilled_ += records.size();
  }
}

}  // namespace weft
