#include "transport/stream.h"

#include <algorithm>

namespace weft {

wire::Bytes Outbox::slice(uint64_t offset, size_t room) const {
  const wire::Bytes all = wire::Bytes(buffer_).subspan(offset - base_);
  if (all.size() <= room) return all;
  wire::Bytes rest = all.first(room);
  while (wire::take_record(rest)) {
  }
  return all.first(room - rest.size());
}

void Outbox::mark_sent(size_t size) {
  next_ += size;
  farthest_sent_ = std::max(farthest_sent_, next_);
}

bool Outbox::acknowledge(uint64_t position) {
  if (position <= acknowledged_) return true;
  const uint64_t size = position - acknowledged_;
  if (slice(acknowledged_, size).size() != size) return false;
  acknowledged_ = position;
  next_ = std::max(next_, position);
  farthest_sent_ = std::max(farthest_sent_, position);
  // Moving the rest to the front is cheap once it is the smaller part.
  const size_t done = position - base_;
  if (done >= buffer_.size() - done) {
    buffer_.erase(buffer_.begin(), buffer_.begin() + static_cast<ptrdiff_t>(done));
    base_ = position;
  }
  return true;
}

bool Inbox::hold(uint64_t offset, wire::Bytes bytes) {
  // Each change of link may send the window again, cut differently.
  constexpr size_t most_held = 8 * Outbox::window;
  if (offset - received_ > most_held || held_ > most_held) return false;
  auto& held = early_[offset];
  if (bytes.size() > held.size()) {
    held_ += bytes.size() - held.size();
    held.assign(bytes.begin(), bytes.end());
  }
  return true;
}

}  // namespace weft
