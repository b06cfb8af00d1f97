// The wire format, version 1. Fields are little-endian and of fixed width, with no padding.
//
// Between two devices there are three paths:
//   - frames, over a fabric link, carry the stream: records that arrive once and in order;
//   - chunks, over any link, carry bulk data;
//   - the line, a plain socket, carries notes: records that may arrive twice, or not at all.
#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <cstring>
#include <optional>
#include <span>
#include <type_traits>
#include <vector>

#include "host/interfaces.h"

namespace weft::wire {

static_assert(std::endian::native == std::endian::little);

using Bytes = std::span<const std::byte>;

inline constexpr uint32_t magic = 0x54464557;  // "WEFT"
inline constexpr uint16_t version = 1;

inline constexpr size_t max_rails = 8;
inline constexpr size_t max_doors = 4;
inline constexpr size_t max_links = 32;
inline constexpr size_t max_chunks = 128;  // to a message
inline constexpr uint32_t max_tickets = 1 << 18;
inline constexpr size_t chunk_alignment = 128;  // LL128's unit is never split

template <class T>
Bytes bytes_of(const T& value) {
  static_assert(std::has_unique_object_representations_v<T>, "padding would leak memory");
  return std::as_bytes(std::span(&value, 1));
}

// Takes a T off the front of `bytes`, if they are enough.
template <class T>
std::optional<T> take(Bytes& bytes) {
  if (bytes.size() < sizeof(T)) return std::nullopt;
  T value;
  std::memcpy(static_cast<void*>(&value), bytes.data(), sizeof value);
  bytes = bytes.subspan(sizeof value);
  return value;
}

// The completion data that comes with a chunk under the Write carrier. Most providers carry only
// its low four bytes.
struct Stamp {
  uint32_t ticket;  // the receiver's name for the buffer
  uint32_t link;
  uint32_t index;
  bool last;
  bool fills;     // the message is as long as the buffer
  uint32_t size;  // of the message; 0 in a narrow stamp, where a Size record may have to say it

  uint64_t pack() const {
    return uint64_t{size} << 32 | ticket << 14 | link << 9 | index << 2 | last << 1 | fills;
  }
  static Stamp unpack(uint64_t all) {
    const auto bits = static_cast<uint32_t>(all);
    return {bits >> 14,      bits >> 9 & 31,  bits >> 2 & 127,
            (bits & 2) != 0, (bits & 1) != 0, static_cast<uint32_t>(all >> 32)};
  }
};

// Followed by whole records: the stream from `offset` on.
struct Frame {
  static constexpr uint16_t ping = 1;  // asks for a frame on the same link
  static constexpr uint16_t pong = 2;

  uint64_t token;  // the receiver's name for the session
  uint64_t offset;
  uint64_t received;  // how much of the opposite stream has arrived
  uint32_t epoch;
  uint16_t link;
  uint16_t flags;
};

enum class Type : uint32_t {
  // In the stream.
  open = 1,
  opened,
  close,
  grant,
  rekey,
  eager,
  ask,
  size,
  posted,
  landed,
  ready,
  fenced,
  notice,
  // On the line.
  hello = 64,
  ping,
  pong,
  probe,
  answer,
  link_state,
  spill,
};

// Followed by `size` bytes: the struct that `type` names, and then its tail if it has one.
struct Head {
  Type type;
  uint32_t size;
};

struct Record {
  Type type;
  Bytes body;
};

// Takes the first record off `bytes`, if all of it is there.
inline std::optional<Record> take_record(Bytes& bytes) {
  Bytes rest = bytes;
  const auto head = take<Head>(rest);
  if (!head || head->size > rest.size()) return std::nullopt;
  bytes = rest.subspan(head->size);
  return Record{head->type, rest.first(head->size)};
}

// ---- Records of the stream. `connection` is always the reader's name for it, and `number` counts
// the buffers that a connection's receiver has posted.

struct Open {
  static constexpr Type type = Type::open;
  uint64_t listener;  // the token in the handle
  uint64_t sender;
};

struct Opened {
  static constexpr Type type = Type::opened;
  uint32_t connection;
  uint32_t receiver;
};

struct Close {
  static constexpr Type type = Type::close;
  enum class Reason : uint32_t { closed, no_listener, oversized };
  uint32_t connection;
  Reason reason;
  uint32_t size;  // of the oversized message
  uint32_t room;  // of its buffer
};

using Keys = std::array<uint64_t, max_rails>;

// One for every buffer, in order. Its tail is a key for each of the receiver's rails, where the
// sender may have to write.
struct Grant {
  static constexpr Type type = Type::grant;
  // Tagged carrier: as the address, it says that nothing is posted until a Size has come.
  static constexpr uint64_t deferred = 1;
  uint32_t connection;
  int32_t tag;
  uint32_t room;
  uint32_t ticket;
  uint64_t address;
};

// The keys of a grant, as its tail, after an endpoint took them to its grave.
struct Rekey {
  static constexpr Type type = Type::rekey;
  uint32_t connection;
  uint32_t number;
};

// A whole message, as its tail. It is for the first open buffer with its tag from `number` on.
struct Eager {
  static constexpr Type type = Type::eager;
  uint32_t connection;
  uint32_t number;
  int32_t tag;
  uint32_t wants_grants;  // 0: from now on they may wait until there is something else to send
};

// From now on, grants are wanted at once.
struct Ask {
  static constexpr Type type = Type::ask;
  uint32_t connection;
};

// The length of a message, where its stamps cannot say it or its grant was deferred.
struct Size {
  static constexpr Type type = Type::size;
  uint32_t connection;
  uint32_t number;
  uint32_t size;
};

// Tagged carrier: the receiver has posted this chunk of a buffer.
struct Posted {
  static constexpr Type type = Type::posted;
  uint64_t tag;
  uint32_t connection;
  uint32_t number;
  uint32_t offset;
  uint32_t size;
  uint32_t epoch;
  uint16_t link;
  uint8_t index;
  uint8_t count;
};

struct Landed {
  static constexpr Type type = Type::landed;
  uint32_t connection;
  uint32_t number;
  uint32_t index;
};

// Its tail is for the mailbox of the connection's listener.
struct Notice {
  static constexpr Type type = Type::notice;
  uint32_t connection;
};

// Chunks may use this link.
struct Ready {
  static constexpr Type type = Type::ready;
  uint32_t link;
  uint32_t epoch;
};

// Nothing more can arrive over this link: a chunk that has not been confirmed never will be.
struct Fenced {
  static constexpr Type type = Type::fenced;
  uint32_t link;
  uint32_t epoch;
};

// ---- Notes on the line.

// Where a device accepts lines.
struct Door {
  IpAddress address;
  uint16_t port;  // 0 for none
};

using Doors = std::array<Door, max_doors>;

// What a device brings to a session. Both ends derive the same Terms from the two offers.
struct Offer {
  static constexpr uint8_t write = 1;
  static constexpr uint8_t tagged = 2;
  static constexpr uint8_t wide_stamps = 4;

  struct Rail {
    IpAddress address;
    uint8_t prefix_bits;  // 0 for a rail without an IP address
    uint8_t workers;
  };

  uint32_t frame_size;
  uint32_t eager_max;
  uint32_t largest_transfer;
  uint8_t carriers;   // those that it has, and whether its stamps are wide
  uint8_t forced;     // the one that the user asked for, if any
  uint8_t preferred;  // the one that suits its provider
  uint8_t rail_count;
  std::array<Rail, max_rails> rails;
};

// The first note in each direction on every socket.
struct Hello {
  static constexpr Type type = Type::hello;
  uint32_t magic;
  uint32_t version;
  uint64_t from_device;
  uint64_t to_device;   // known only from a handle, so it keeps strangers out
  uint64_t token;       // the writer's name for the session
  uint64_t your_token;  // 0 until it is known
  Doors doors;
  Offer offer;
  std::array<char, 68> host;
  uint32_t pid;
};

// The keeper answers a ping by itself. A probe is answered only after the device's lanes were
// polled, so that silence on a link is then the link's fault.
template <Type T>
struct Signal {
  static constexpr Type type = T;
  uint32_t unused;
};
using Ping = Signal<Type::ping>;
using Pong = Signal<Type::pong>;
using Probe = Signal<Type::probe>;
using Answer = Signal<Type::answer>;

// One end of a link. While it is open its tail is the endpoint's address.
struct LinkState {
  static constexpr Type type = Type::link_state;
  enum class State : uint16_t {
    open,
    followed,   // closed because the other end was
    withdrawn,  // closed by choice
    failed,
  };
  uint32_t epoch;
  uint16_t link;
  State state;
  uint64_t chunks_sent;  // in this epoch; final once it is closed
};

// A piece of the stream, as its tail, from a process that cannot wait for it to be acknowledged.
struct Spill {
  static constexpr Type type = Type::spill;
  uint64_t offset;
};

inline constexpr size_t largest_note = 128 << 10;

static_assert(sizeof(Frame) == 32 && sizeof(Head) == 8 && sizeof(Grant) == 24);
static_assert(sizeof(Eager) == 16 && sizeof(Posted) == 32 && sizeof(LinkState) == 16);
static_assert(sizeof(Offer) == 160 && sizeof(Hello) == 344);

template <class Body>
void append(std::vector<std::byte>& buffer, const Body& body, Bytes tail = {}) {
  const Head head{Body::type, static_cast<uint32_t>(sizeof body + tail.size())};
  const size_t start = buffer.size();
  buffer.resize(start + sizeof head + sizeof body);
  std::memcpy(&buffer[start], &head, sizeof head);
  std::memcpy(&buffer[start + sizeof head], bytes_of(body).data(), sizeof body);
  if (!tail.empty()) buffer.insert(buffer.end(), tail.begin(), tail.end());
}

}  // namespace weft::wire
