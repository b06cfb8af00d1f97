// Copies of what has been sent to one peer and is not yet confirmed. With such a copy, a send can
// be reported done a round trip sooner, and still be repeated if its link fails.
#pragma once

#include "base/cold_copy.h"
#include "parcel/area.h"

namespace weft {

struct KeptCopy : Extent {
  std::byte* data;
};

// Whether the kernel has all of these chunks, so that they would outlive the process.
template <class Chunks>
bool all_are_sent(const Chunks& chunks) {
  return chunks.find([](const Chunk& chunk) { return chunk.state != Chunk::State::sent; }) ==
         nullptr;
}

// The device's lock guards it.
class Copies {
 public:
  explicit Copies(Peer& peer) : peer_(peer) {}

  // False if the budget has no room for it.
  bool reserve(KeptCopy& copy, size_t size);

  // Moves the bytes of a transfer's unconfirmed chunks into `copy`, if all of them are sent and
  // there is room.
  template <class Chunks>
  bool keep(const Chunks& chunks, KeptCopy& copy) {
    if (chunks.empty() || !all_are_sent(chunks)) return false;
    size_t size = 0;
    for (const Chunk& chunk : chunks) size += chunk.size;
    if (!reserve(copy, size)) return false;
    std::byte* place = copy.data;
    for (Chunk& chunk : chunks) {
      copy_part(place, chunk.data, chunk.size, size);
      chunk.data = place;
      chunk.region = nullptr;
      place += chunk.size;
    }
    return true;
  }

  bool empty() const;
  // From now on sends wait for their confirmations, so that an exit's wait for the copies ends.
  void stop() { stopped_ = true; }
  void free_idle(Time now);

 private:
  struct Block {
    Block(MemoryBudget::Share taken, Time now)
        : share(std::move(taken)), pages(share.size()), area(share.size(), now) {}

    MemoryBudget::Share share;
    Pages pages;
    Area area;
  };

  bool take(Block& block, KeptCopy& copy, size_t size) const;

  Peer& peer_;
  std::array<std::optional<Block>, wire::max_areas> blocks_;
  bool stopped_ = false;
};

}  // namespace weft
