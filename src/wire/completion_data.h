// What the receiver's completion says about a chunk that was written into its buffer.
#pragma once

#include "wire/format.h"

namespace weft::wire {

// Most providers carry only four bytes, and so not the size. Nor do those bytes hold the top bit of
// the link, so such a provider has at most half as many links to a peer.
struct CompletionData {
  // With this ticket the chunk is part of a parcel. `size` then holds the number of its area, and
  // the low half of the parcel's.
  static constexpr uint32_t parcel_ticket = max_tickets - 1;
  static constexpr uint32_t area_numbers = 1 << 15;

  uint32_t ticket;  // the receiver's name for the buffer
  uint32_t link;
  uint32_t index;  // of the chunk in its message
  bool last;
  bool fills;     // the message is as long as the buffer
  uint32_t size;  // of the message

  static CompletionData of_parcel(uint32_t area, uint32_t parcel, uint32_t link, uint32_t index) {
    return {parcel_ticket, link, index, false, false, area << 16 | (parcel & UINT16_MAX)};
  }
  uint32_t area() const { return size >> 16; }
  // The parcel's whole number, from one that is close to it.
  uint32_t parcel(uint32_t nearby) const { return nearby + static_cast<int16_t>(size - nearby); }

  uint64_t pack() const {
    return uint64_t{size << 1 | link >> 5} << 32 | ticket << 14 | (link & 31) << 9 | index << 2 |
           last << 1 | fills;
  }
  static CompletionData unpack(uint64_t all) {
    const auto bits = static_cast<uint32_t>(all);
    const auto high = static_cast<uint32_t>(all >> 32);
    return {bits >> 14,      (high & 1) << 5 | (bits >> 9 & 31),
            bits >> 2 & 127, (bits & 2) != 0,
            (bits & 1) != 0, high >> 1};
  }
};

static_assert(max_tickets == 1 << 18 && max_links == 1 << 6 && max_chunks == 1 << 7);

}  // namespace weft::wire
