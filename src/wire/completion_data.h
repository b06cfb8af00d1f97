// What the receiver's completion says about a chunk that was written into its buffer.
#pragma once

#include "wire/format.h"

namespace weft::wire {

// Most providers carry only four bytes, and so not the size.
struct CompletionData {
  uint32_t ticket;  // the receiver's name for the buffer
  uint32_t link;
  uint32_t index;  // of the chunk in its message
  bool last;
  bool fills;     // the message is as long as the buffer
  uint32_t size;  // of the message

  uint64_t pack() const {
    return uint64_t{size} << 32 | ticket << 14 | link << 8 | index << 2 | last << 1 | fills;
  }
  static CompletionData unpack(uint64_t all) {
    const auto bits = static_cast<uint32_t>(all);
    return {bits >> 14,      bits >> 8 & 63,  bits >> 2 & 63,
            (bits & 2) != 0, (bits & 1) != 0, static_cast<uint32_t>(all >> 32)};
  }
};

static_assert(max_tickets == 1 << 18 && max_links == 1 << 6 && max_chunks == 1 << 6);

}  // namespace weft::wire
