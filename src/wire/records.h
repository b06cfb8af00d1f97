// The records of the link and message layers.
//
// `connection` is always the reader's name for it. `number` counts the buffers that a connection's
// receiver has posted, from `first_number` on.
#pragma once

#include <bitset>

#include "wire/parcel_records.h"

namespace weft::wire {

// The count wraps early in every connection, so that every test covers that.
inline constexpr uint32_t first_number = UINT32_MAX - 5;

constexpr bool comes_before(uint32_t number, uint32_t other) {
  return static_cast<int32_t>(number - other) < 0;
}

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
  uint64_t chunks_landed;  // in that epoch
};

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
  enum class Reason : uint32_t { closed, no_listener, oversized, disagreement };
  uint32_t connection;
  Reason reason;
  uint32_t size;  // of the oversized message
  uint32_t room;  // of its buffer
  // From a sender: how many messages it has finished in chunks. This record can overtake the
  // completions of the last ones.
  uint64_t messages;
};

// One for every buffer, in order. Its tail is the carrier's. For Write it is a key for each of the
// receiver's rails, and without them a Size has to ask for a Rekey. For Tagged it is a Posting for
// each chunk that has been posted already.
struct Grant {
  static constexpr Type type = Type::grant;
  // As a Tagged grant's address, it says that nothing is posted until a Size has come.
  static constexpr uint64_t deferred = 1;
  uint32_t connection;
  int32_t tag;
  uint32_t room;
  uint32_t ticket;
  uint64_t address;
};

// Its tail is the keys of a grant that had none, or whose memory has been registered again.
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

// The next `length` bytes of a message. They are in the parcel, or the record's tail if that is
// empty. A message's first piece finds its buffer as an Eager does. Grants are wanted at once.
struct Piece {
  static constexpr Type type = Type::piece;
  uint32_t connection;
  uint32_t number;
  int32_t tag;
  uint32_t message;  // it counts the connection's messages that go in pieces, from `first_number`
  uint32_t size;     // of the message
  uint32_t length;
  Parcel parcel;
};

// From now on, grants are wanted at once.
struct Ask {
  static constexpr Type type = Type::ask;
  uint32_t connection;
};

// The length of a message, where its completions cannot say it or its grant was deferred.
struct Size {
  static constexpr Type type = Type::size;
  uint32_t connection;
  uint32_t number;
  uint32_t size;
};

// A tagged receive that waits for one chunk of a buffer.
struct Posting {
  uint64_t tag;
  uint32_t offset;
  uint32_t size;
  uint32_t epoch;
  uint16_t link;
  uint8_t index;
  uint8_t count;  // of the buffer's chunks
};

// A receive that was posted after its grant had been written.
struct Posted {
  static constexpr Type type = Type::posted;
  uint32_t connection;
  uint32_t number;
  Posting posting;
};

using ChunkSet = std::bitset<max_chunks>;

// These chunks of a buffer have arrived.
struct Landed {
  static constexpr Type type = Type::landed;
  uint32_t connection;
  uint32_t number;
  ChunkSet chunks;
};

// The `count` buffers before the one with `number` have all of their chunks.
struct Filled {
  static constexpr Type type = Type::filled;
  uint32_t connection;
  uint32_t number;
  uint32_t count;
};

static_assert(sizeof(Grant) == 24 && sizeof(Eager) == 16 && sizeof(Posting) == 24);

}  // namespace weft::wire
