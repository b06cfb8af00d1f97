// The piece of a transfer that crosses one link in one operation.
#pragma once

#include "nic/op.h"

namespace weft {

class Link;
class Region;
struct Chunk;

// The layer above, whose transfer a chunk is part of.
class ChunkOwner {
 public:
  // The scheduler has chosen `chunk.link`, and the owner now gives the chunk to it.
  virtual void launch(Chunk& chunk) = 0;
  // What the lane says. After anything but `posted`, the chunk is no longer busy.
  virtual void on_event(Chunk& chunk, const Event& event) = 0;
  // Its link has been fenced without the chunk having arrived.
  virtual void on_lost(Chunk& chunk) = 0;

 protected:
  ~ChunkOwner() = default;
};

struct OnLink;  // or in the queue for one

struct Chunk : Op, Hook<OnLink> {
  Chunk(ChunkOwner& chunk_owner, Kind op_kind, const Region* in, std::byte* bytes, size_t length)
      : owner(chunk_owner), region(in) {
    kind = op_kind;
    data = bytes;
    size = length;
  }

  ChunkOwner& owner;
  const Region* region;  // null if the chunk is empty, or a read whose byte nobody wants
  Link* link = nullptr;  // once one is chosen
  uint32_t epoch = 0;    // of that link
  bool busy = false;     // the lane has it
  bool small = false;    // its whole transfer is too short to be worth a worker
  bool placed = false;   // it counts in the scheduler's load
};

}  // namespace weft
