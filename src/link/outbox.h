// What we write to the record stream. A record stays here until the peer has acknowledged it.
#pragma once

#include <vector>

#include "wire/format.h"

namespace weft {

class Outbox {
 public:
  // The most that may be under way.
  static constexpr size_t window = 1 << 20;

  Outbox() { buffer_.reserve(4 * window); }

  // Positions in the stream.
  uint64_t acknowledged() const { return acknowledged_; }
  uint64_t next() const { return next_; }
  uint64_t sent() const { return farthest_sent_; }
  uint64_t end() const { return end_; }

  template <class Body>
  void append(const Body& body, wire::Bytes tail = {}) {
    const size_t size = wire::record_size<Body>(tail.size());
    if (end_ - base_ + size > buffer_.size()) make_room(size);
    wire::store_record(&buffer_[end_ - base_], body, tail);
    end_ += size;
  }

  // Whole records from `offset` on, as many as fit in `room`.
  wire::Bytes slice(uint64_t offset, size_t room) const {
    const wire::Bytes all(buffer_.data() + (offset - base_), end_ - offset);
    return all.size() <= room ? all : whole_records(all.first(room));
  }

  bool can_send() const { return next_ < end_ && next_ - acknowledged_ < window; }
  void mark_sent(size_t size) {
    next_ += size;
    farthest_sent_ = std::max(farthest_sent_, next_);
  }
  // Sends again what has not been acknowledged.
  void rewind() { next_ = acknowledged_; }

  // Whether a record ends at `position`, which lies beyond what is acknowledged.
  bool ends_record(uint64_t position) const {
    return slice(acknowledged_, position - acknowledged_).size() == position - acknowledged_;
  }
  // `position` is such a one.
  void acknowledge(uint64_t position) {
    acknowledged_ = position;
    next_ = std::max(next_, position);
    farthest_sent_ = std::max(farthest_sent_, position);
    if (position == end_) base_ = end_;
  }

  // Gives back the memory that a burst has taken, if it has been idle since the last call.
  void trim();

 private:
  static wire::Bytes whole_records(wire::Bytes bytes);
  void make_room(size_t size);

  std::vector<std::byte> buffer_;
  uint64_t base_ = 0;  // the position of buffer_[0]
  uint64_t acknowledged_ = 0;
  uint64_t next_ = 0;
  uint64_t farthest_sent_ = 0;
  uint64_t end_ = 0;
  uint64_t end_at_trim_ = 0;
};

}  // namespace weft
