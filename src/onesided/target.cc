#include "onesided/target.h"

#include <atomic>

namespace weft::onesided {

// Nothing is written unless all of it can be.
bool Target::on_put(const wire::Put& put, wire::Bytes data) {
  const bool signals = put.signal_segment != 0 && put.signal_segment != wire::Put::ends_get;
  Segment* target = data.empty() ? nullptr : group_.find_segment(put.segment);
  Segment* words = signals ? group_.find_segment(put.signal_segment) : nullptr;
  if ((!data.empty() && (target == nullptr || !target->serves(put.offset, data.size()))) ||
      (signals && (words == nullptr || !words->serves(put.signal_offset, sizeof put.value) ||
                   reinterpret_cast<uintptr_t>(words->local.data + put.signal_offset) % 8 != 0))) {
    refuse();
    return true;
  }
  ++group_.events;
  on_data_placed(wire::record_size<wire::Put>());
  GpuWork& work = group_.gpu_work;
  if (target != nullptr) {
    peer_.count_received(data.size());
    if (target->local.on_gpu) {
      work.add_write(*this, {target, put.offset}, data);
    } else {
      std::memcpy(target->local.data + put.offset, data.data(), data.size());
      on_data_placed(data.size());
    }
  }
  if (group_.has_gpu) {
    for (Rail& rail : peer_.rails()) {
      if ((put.written_rails >> rail.index() & 1) == 0) continue;
      rail.note_arrival();
      work.written_rails |= 1U << rail.index();
    }
    if (signals) work.signals.push_back({{words, put.signal_offset}, put.value});
    if (!work.empty()) group_.on_gpu_work();
  } else if (signals) {
    std::atomic_ref(*reinterpret_cast<uint64_t*>(words->local.data + put.signal_offset))
        .fetch_add(put.value, std::memory_order_release);
  }
  return put.signal_segment != wire::Put::ends_get || initiator_.end_get(put.value);
}

// What the initiator has not been told of is missing from the window of its next burst.
void Target::on_data_placed(size_t size) {
  consumed_ += size;
  if (partner_.their_id() == 0 || consumed_ - consumed_told_ < most_unconsumed / 16) return;
  consumed_told_ = consumed_;
  peer_.stream().append(wire::Consumed{partner_.their_id(), 0, consumed_});
}

bool Target::on_get(const wire::Get& get, wire::Bytes /*tail*/) {
  Segment* source = group_.find_segment(get.source_segment);
  Segment* target = group_.find_segment(get.target_segment);
  if (source == nullptr || !source->serves(get.source_offset, get.size) || target == nullptr ||
      target->state == Segment::State::gone ||
      !fits(get.target_offset, get.size, partner_.part_of(*target).size)) {
    refuse();
    return true;
  }
  initiator_.start(Operation::Kind::reply, {.local = {source, get.source_offset},
                                            .remote = {target, get.target_offset},
                                            .size = get.size,
                                            .value = get.number});
  initiator_.advance();
  return true;
}

// Its later signals would vouch for data that was not written, so the channel has to end.
void Target::refuse() {
  partner_.fail(
      Status::invalid_usage,
      format("An operation of rank {} was refused: it names memory that is not, or no longer, "
             "registered",
             partner_.rank()));
  partner_.log_failure();
}

}  // namespace weft::onesided
