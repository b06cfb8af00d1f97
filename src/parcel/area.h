// A range of bytes that is shared out in extents.
#pragma once

#include "base/clock.h"
#include "base/list.h"
#include "base/rounding.h"
#include "link/peer.h"

namespace weft {

// A part of an area. Its bytes are free again once it is unlinked or destroyed.
struct Extent : Hook<> {
  size_t offset;
  size_t size;
};

// A smaller area is not worth its registration.
inline size_t least_area(const Agreement& agreement) { return 4 * agreement.frame_size; }

class Area {
 public:
  Area(size_t size, Time now) : size_(size), used_at_(now) {}

  size_t size() const { return size_; }
  bool is_empty() const { return extents_.empty(); }
  // Whether any of its bytes has ever been taken.
  bool is_touched() const { return touched_; }

  // Takes the first gap that is large enough, so that the same few pages stay in the cache.
  bool take(Extent& extent, size_t size, Time now) {
    size_t offset = 0;
    Extent* next = extents_.find([&](const Extent& taken) {
      if (taken.offset >= offset + size) return true;
      offset = round_up(taken.offset + taken.size, wire::chunk_alignment);
      return false;
    });
    if (offset + size > size_) return false;
    extent.offset = offset;
    extent.size = size;
    next != nullptr ? List<Extent>::insert_before(*next, extent) : extents_.push_back(extent);
    touched_ = true;
    note_use(now);
    return true;
  }

  void note_use(Time now) { used_at_ = now; }
  bool is_idle(Time now) const { return is_empty() && now - used_at_ > idle_memory_timeout; }

 private:
  const size_t size_;
  List<Extent> extents_;  // by offset
  Time used_at_;
  bool touched_ = false;
};

}  // namespace weft
