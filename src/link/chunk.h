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
  // What the lane says of a chunk that has not been concluded.
  virtual void on_event(Chunk& chunk, const Event& event) = 0;
  // The chunk has been concluded, and the lane has let go of it. One that has not `arrived` was
  // either lost with its link or given up, and may be placed again.
  virtual void on_over(Chunk& chunk, bool arrived) = 0;

 protected:
  ~ChunkOwner() = default;
};

struct OnLink;  // or in the queue for one

// A chunk is concluded when its owner learns that it has arrived or gives it up, or when its link
// is fenced. That may come before or after the lane has finished with it.
struct Chunk : Op, Hook<OnLink> {
  enum class State : uint8_t {
    waiting,    // for a link
    failed,     // in the lane, though it may have arrived
    sent,       // the provider has finished with it
    submitted,  // the lane has it
    posted,     // the provider is known to have it, which only a receive is told
    arrived,    // these two are concluded, and the lane still has them
    lost,
  };

  Chunk(ChunkOwner& chunk_owner, Kind op_kind, const Region* in, std::byte* bytes, size_t length)
      : owner(chunk_owner), region(in) {
    kind = op_kind;
    data = bytes;
    size = length;
  }

  bool with_lane() const { return state >= State::submitted; }
  bool under_way() const { return state != State::waiting && state < State::arrived; }

  ChunkOwner& owner;
  const Region* region;  // null if the provider needs none for it
  Link* link = nullptr;  // once one is chosen
  uint32_t epoch = 0;    // of that link
  State state = State::waiting;
  bool small = false;  // its whole transfer is too short to be worth a bulk link
};

}  // namespace weft
