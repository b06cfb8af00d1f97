#include "link/outbox.h"

#include <utility>

namespace weft {

wire::Bytes Outbox::whole_records(wire::Bytes bytes) {
  wire::Bytes rest = bytes;
  while (wire::take_record(rest)) {
  }
  return bytes.first(bytes.size() - rest.size());
}

void Outbox::trim() {
  constexpr size_t worth_keeping = 16 << 10;
  if (std::exchange(end_at_trim_, end_) != end_ || acknowledged_ != end_ ||
      buffer_.size() <= worth_keeping) {
    return;
  }
  buffer_ = std::move(Outbox().buffer_);
}

// Moving what is left to the front is cheap once it is the smaller part.
[[gnu::cold, gnu::noinline]] void Outbox::make_room(size_t size) {
  const size_t done = acknowledged_ - base_;
  const size_t left = end_ - acknowledged_;
  if (done > 0 && done >= left) {
    std::memcpy(buffer_.data(), buffer_.data() + done, left);
    base_ = acknowledged_;
  }
  const size_t needed = end_ - base_ + size;
  if (needed > buffer_.size()) buffer_.resize(std::max<size_t>(needed + needed / 4, 2048));
}

}  // namespace weft
