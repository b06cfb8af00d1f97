// What is in flight: requests, and the chunks that they are cut into.
#pragma once

#include <array>
#include <bitset>

#include "transport/op.h"
#include "transport/region.h"
#include "transport/wire.h"
#include "weft/abi/net.h"

namespace weft {

class Connection;
struct Part;
struct Send;

inline constexpr size_t max_group = 8;                     // NCCL's maxRecvs
inline constexpr size_t max_receives = abi::max_requests;  // on one connection
inline constexpr size_t max_sends = max_receives * max_group;

// What NCCL holds, and passes to `test`.
struct Request {
  enum class Kind : uint8_t { send, receive, flush };

  Request(Kind kind_of, Connection& owner) : kind(kind_of), connection(owner) {}

  const Kind kind;
  Connection& connection;
  uint32_t news_seen = 0;  // Resources::news, when it was last tested
};

struct InMessage;
struct OnLink;  // or in the queue for one

// One attempt to move one piece of a message.
struct Chunk : Op, Hook<InMessage>, Hook<OnLink> {
  Send* send = nullptr;  // one of these two
  Part* part = nullptr;
  Link* link = nullptr;  // once one is chosen
  uint32_t epoch = 0;    // of that link
  uint32_t offset = 0;
  uint8_t index = 0;
  bool busy = false;       // the lane has it
  bool concluded = false;  // it was confirmed, or never will be
  SteadyClock::time_point launched_at;
  size_t load_at_launch = 0;
};

// The sender's view of one message. It begins with either half, the message or the grant.
struct Send : Request, Hook<> {
  explicit Send(Connection& owner) : Request(Kind::send, owner) {}

  int tag = 0;
  bool has_message = false;
  bool has_grant = false;
  bool finished = false;  // the buffer is free
  bool reported = false;  // NCCL knows

  std::byte* data = nullptr;
  uint32_t size = 0;
  RegionUse region;
  uint64_t leaves_at = 0;  // it is not done until the stream has been sent this far

  uint32_t number = 0;
  uint32_t room = 0;
  uint32_t ticket = 0;
  uint64_t address = 0;
  wire::Keys keys;

  List<Chunk, InMessage> chunks;
  unsigned chunk_count = 0;  // 0 until it is known
  unsigned confirmed = 0;
};

struct Receive : Request, Hook<> {
  explicit Receive(Connection& owner) : Request(Kind::receive, owner) {}

  unsigned count = 0;
  unsigned unfilled = 0;
  std::array<int, max_group> sizes;
};

// One buffer of a receive, while it is open.
struct Part : Hook<> {
  Part(Receive& of, unsigned position) : receive(of), slot(position) {}

  Receive& receive;
  const unsigned slot;
  int tag = 0;
  uint32_t number = 0;
  std::byte* data = nullptr;
  uint32_t room = 0;
  RegionUse region;
  bool exposed = false;   // to chunks
  bool deferred = false;  // Tagged carrier: it is posted only once its message is known to exist

  List<Chunk, InMessage> chunks;  // Tagged carrier
  std::bitset<wire::max_chunks> landed;
  std::array<uint8_t, wire::max_rails> landed_by_rail{};
  unsigned landed_count = 0;
  unsigned chunk_count = 0;  // 0 until it is known
  uint32_t size = 0;
  bool sized = false;
};

}  // namespace weft
