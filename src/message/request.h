// What is in flight: requests, and the chunks that they are cut into.
#pragma once

#include <memory_resource>

#include "link/chunk.h"
#include "link/links.h"
#include "nic/copier.h"
#include "nic/flusher.h"
#include "parcel/parcels.h"
#include "weft/abi/net.h"
#include "wire/records.h"

namespace weft {

class Connection;
struct ReceiveBuffer;
struct Send;

inline constexpr size_t max_group = 8;                     // NCCL's maxRecvs
inline constexpr size_t max_receives = abi::max_requests;  // on one connection
inline constexpr size_t max_sends = max_receives * max_group;

// Memory as the caller names it.
struct Buffer {
  std::byte* data;
  size_t size;
  int tag;
  Region* region;
};

// What NCCL holds, and passes to `test`.
struct Request {
  enum class Kind : uint8_t { send, receive, flush };

  Request(Kind kind_of, Connection& owner) : connection(owner), kind(kind_of) {}

  Connection& connection;
  const Kind kind;
  uint32_t news_seen = 0;  // for Batching
};

struct InMessage;
struct HasMorePieces;

// One attempt to move one piece of a message.
struct MessageChunk : Chunk, Hook<InMessage> {
  using Chunk::Chunk;

  union {
    Send* send;
    ReceiveBuffer* buffer;
  };
  uint32_t offset;
  uint8_t index;
};

// The sender's view of one message. It begins with either half, the message or the grant.
struct Send : Request, Hook<>, Hook<HasMorePieces> {
  explicit Send(Connection& owner) : Request(Kind::send, owner) {}

  enum class Early : uint8_t { no, in_stream, in_parcel };

  // Whether all its pieces have been made, and `holds` for those that are still under way.
  template <class Holds>
  bool all_parcels(Holds holds) const {
    return in_pieces == size && !parcels.empty() &&
           parcels.find([&](const OutgoingParcel& parcel) { return !holds(parcel); }) == nullptr;
  }
  bool has_arrived() const {
    return all_parcels([](const OutgoingParcel& parcel) { return parcel.has_arrived(); });
  }
  // Whether the kernel has all of it, and the peer has yet to confirm some.
  bool has_left() const {
    if (!chunks.empty()) return all_are_sent(chunks);
    return all_parcels([](const OutgoingParcel& parcel) { return all_are_sent(parcel.chunks); });
  }

  int tag;
  Early early = Early::no;  // how it has left ahead of its grant
  bool has_message = false;
  bool has_grant = false;
  bool finished = false;     // the buffer is free
  bool reported = false;     // NCCL knows
  bool unconfirmed = false;  // it has finished, and a copy of it is still under way
  uint8_t chunk_count = 0;   // 0 until it is known
  uint8_t confirmed = 0;
  List<MessageChunk, InMessage> chunks;
  KeptCopy copy;  // of those chunks

  // A message that is packed goes in many pieces, each from a copy of its own. Any other that
  // leaves ahead of its grant is a single piece.
  bool packed = false;
  Effort effort = Effort::none;
  uint32_t in_pieces = 0;  // of its bytes, so far
  uint32_t message;        // as in wire::Piece
  List<OutgoingParcel, InTransfer> parcels;

  // The message.
  std::byte* data;
  uint32_t size;
  RegionUse region;
  uint64_t leaves_at = 0;  // it is not done until the record stream has been sent this far
  Time posted_at;
  Time timed_from;  // zero unless it is one of the sample

  // The grant.
  uint32_t number;
  uint32_t room;
  uint32_t ticket;
  uint64_t address;
  bool has_keys;  // they come later if the receiver had no room for the chunks' completions
  wire::Keys keys;
};

struct Receive : Request, Hook<> {
  Receive(Connection& owner, unsigned buffers)
      : Request(Kind::receive, owner), count(buffers), unfilled(buffers), unarrived(buffers) {}

  const unsigned count;
  unsigned unfilled;  // buffers, and copies into them
  // Buffers still without their message. One that has it is unfilled until its cancels have ended.
  unsigned unarrived;
  std::array<int, max_group> sizes;
};

struct AwaitsRoom;

// A message that is arriving in pieces.
struct Assembly {
  struct Piece {
    ParcelClaim parcel;
    uint32_t offset;
    uint32_t length;
  };

  const uint32_t message;  // as in wire::Piece
  const uint32_t size;
  std::pmr::vector<Piece> pieces;   // that are not yet in the buffer
  uint32_t announced = 0;           // of its bytes
  ReceiveBuffer* buffer = nullptr;  // once that has been posted
};

// One buffer of a receive, while it is open.
struct ReceiveBuffer : Hook<>, Hook<AwaitsRoom> {
  ReceiveBuffer(Receive& of, unsigned position) : receive(of), slot(position) {}

  Receive& receive;
  const unsigned slot;
  int tag;
  uint32_t number;
  std::byte* data;
  uint32_t room;
  RegionUse region;
  uint64_t granted_until = 0;  // the end of its grant in the record stream; 0 before that

  bool exposed = false;     // to chunks
  bool deferred = false;    // it is opened to chunks only once its message is known to exist
  bool sized = false;       // `size` is final once all chunks have landed
  bool has_eager = false;   // its message has come in the stream, or in a whole parcel
  uint8_t chunk_count = 0;  // 0 until it is known
  uint8_t landed_count = 0;
  wire::ChunkSet landed;
  uint32_t size = 0;

  Assembly* assembly = nullptr;  // its message, while that is arriving in pieces

  // The Write carrier's.
  Exposure exposure;
  uint32_t ticket;
  std::array<uint8_t, wire::max_rails> landed_by_rail{};
  // The Tagged carrier's.
  List<MessageChunk, InMessage> chunks;
};

// A message that came in the stream, on its way into GPU memory.
struct Copy : NicCopy, Hook<> {
  Copy(Owner& owner, const ReceiveBuffer& buffer, std::pmr::vector<std::byte> message)
      : NicCopy(owner, *buffer.region.get(), buffer.data, std::move(message)),
        receive(buffer.receive) {}

  Receive& receive;
};

struct Flush : Request, Hook<> {
  explicit Flush(Connection& owner) : Request(Kind::flush, owner) {}

  GpuFlush reads;
};

}  // namespace weft
