// What is in flight in a group.
#pragma once

#include <optional>

#include "link/chunk.h"
#include "onesided/segments.h"

namespace weft::onesided {

class Initiator;
class Target;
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
  bool over = false;
  bool has_records = false;  // its data travels in Put records
  Status status = Status::success;
  unsigned pending = 0;  // pieces that a lane or the GPU agent still has
  Initiator* initiator;  // of a flush, the one that made it fail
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

// What only the GPU's driver can do, or has to wait for something that only it can. The parts of a
// batch take effect in the order of its members.
struct GpuWork {
  // The most that a batch reads, with `gap` added for each read.
  static constexpr size_t most_read = 4 << 20;
  static constexpr size_t gap = 8;

  struct Write {
    Target* from;
    Place target;
    size_t size;
  };
  struct Signal {
    Place word;
    uint64_t value;
  };
  struct Read {
    Operation* operation;
    uint64_t offset;  // in the operation
    size_t size;
    const std::byte* copy = nullptr;  // where the agent has put the bytes
  };

  bool empty() const { return writes.empty() && signals.empty() && gets.empty() && reads.empty(); }
  void clear() {
    writes.clear();
    bytes.clear();
    signals.clear();
    gets.clear();
    reads.clear();
    written_rails = 0;
    read_bytes = 0;
  }

  unsigned written_rails = 0;  // to be flushed
  std::vector<Write> writes;
  std::vector<std::byte> bytes;  // of the writes, one after the other
  std::vector<Signal> signals;
  std::vector<Operation*> gets;  // that are then done
  std::vector<Read> reads;
  size_t read_bytes = 0;
};

}  // namespace weft::onesided
