// What is in flight in a group.
#pragma once

#include <atomic>
#include <optional>

#include "link/chunk.h"
#include "onesided/segments.h"

namespace weft::onesided {

class Initiator;
struct AmongGets;
struct InOperation;

struct Transfer {
  Place local;
  Place remote;
  uint64_t size = 0;
  Place signal;  // at the remote rank
  uint64_t value = 0;
};

// A point in what has been sent to a peer.
struct Mark {
  uint64_t position = 0;  // in the record stream
  std::optional<uint32_t>
      parcel;  // the number after that of the channel's last, if it has sent any
};

// What NCCL holds as a request.
struct Operation : Hook<>, Hook<AmongGets> {
  enum class Kind : uint8_t {
    put,
    get,
    reply,  // a put that answers the get whose number is its value; nobody holds it
    flush,
  };

  Operation(Kind kind_of, Initiator* owner, const Transfer& what)
      : kind(kind_of), initiator(owner), transfer(what) {}

  const Kind kind;
  std::atomic<bool> over = false;  // it may be read without the lock
  bool has_records = false;        // its data travels in Put records
  Status status = Status::success;
  unsigned pending = 0;    // pieces that a lane or the GPU agent still has
  uint32_t tested_at = 0;  // for PutBatching
  Initiator* initiator;    // of a flush, the one that made it fail
  Transfer transfer;
  uint64_t issued = 0;  // bytes
  Mark leaves_at;       // it is not done until all before this has left the process
};

// A piece of an operation that the NIC moves.
struct OperationChunk : Chunk, Hook<InOperation> {
  using Chunk::Chunk;

  Operation* operation;
  uint64_t offset;
  // Whether it only makes sure that a write has reached the rank's memory.
  bool reads_back() const { return region == nullptr; }
};

}  // namespace weft::onesided
