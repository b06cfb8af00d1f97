// A frame carries a run of whole records from the record stream. It is sent as a message, or
// written into a ring in the peer's memory.
#pragma once

#include "wire/format.h"

namespace weft::wire {

// The header of a frame that is sent. The stream from `offset` on follows it. Between peers that
// encrypt, a Seal comes last.
struct Frame {
  static constexpr uint16_t ping = 1;  // asks for a pong on the same link
  static constexpr uint16_t pong = 2;
  static constexpr uint16_t padded = 4;  // what follows is filler, to try the link with

  uint64_t token;  // the reader's name for the writer
  uint64_t offset;
  uint64_t received;  // how much of the opposite stream has arrived
  uint32_t epoch;
  uint16_t link;
  uint16_t flags;
};

// The header of a frame in a ring. Such a write costs its reader no receive and no completion; in
// return the reader has to look for it.
//
// A frame's place follows from its offset in the stream, so the ring has no cursor. A NIC may place
// a write's bytes in any order, or late; only the checksum says that a frame is whole.
struct RingFrame {
  uint32_t offset;  // its low bits
  uint32_t size;
  uint64_t checksum;
};

static_assert(sizeof(Frame) == 32 && sizeof(RingFrame) == 16);

// A frame's place in the ring is twice its offset in the stream. That leaves room for its header,
// since records are never shorter than that.
inline constexpr size_t ring_window = 16 << 10;  // the most of the stream that a ring holds
inline constexpr size_t most_ring_records = 2032;
// The last frame runs past the end, and does not wrap.
inline constexpr size_t ring_size = 2 * ring_window + sizeof(RingFrame) + most_ring_records;

constexpr size_t ring_place(uint64_t offset) { return offset % ring_window * 2; }

// Copies records, which in a ring are whole words, and returns the checksum of the copy. `token`
// keeps one peer's frames from passing as another's.
inline uint64_t copy_with_checksum(std::byte* copy, Bytes records, uint64_t token,
                                   uint64_t offset) {
  // Folding the product's halves lets every bit reach every other.
  const auto mix = [](uint64_t bits) {
    const auto product = static_cast<__uint128_t>(bits) * 0x9e3779b97f4a7c15;
    return static_cast<uint64_t>(product) ^ static_cast<uint64_t>(product >> 64);
  };
  uint64_t sum = mix(token + offset);
  for (size_t at = 0; at < records.size(); at += sizeof sum) {
    uint64_t word = 0;
    std::memcpy(&word, &records[at], sizeof word);
    asm("" : "+r"(word));  // it is read just once, though a NIC may be changing it
    std::memcpy(copy + at, &word, sizeof word);
    sum = mix(sum ^ word);
  }
  return sum;
}

}  // namespace weft::wire
