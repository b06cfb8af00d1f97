// What a device hands to a lane, and what comes back.
#pragma once

#include <rdma/fabric.h>

#include <string>

#include "base/clock.h"
#include "base/list.h"

namespace weft {

class Link;
class Station;
struct Route;

struct OnLane;

// One libfabric operation. From Lane::submit to its last event, it belongs to the lane.
struct Op : Hook<OnLane> {
  enum class Kind : uint8_t { frame_out, frame_in, write, tagged_send, tagged_receive, read };

  struct Context {
    fi_context2 for_provider;
    Op* op;
  };

  Op() { context.op = this; }

  bool receives() const { return kind == Kind::frame_in || kind == Kind::tagged_receive; }
  bool sends_chunk() const { return kind == Kind::write || kind == Kind::tagged_send; }

  Context context;
  Kind kind = Kind::frame_out;
  uint64_t stamp = 0;  // of a write
  Route* route = nullptr;
  std::byte* data = nullptr;
  size_t size = 0;
  void* descriptor = nullptr;
  uint64_t address = 0;  // remote, of a write or a read
  uint64_t key = 0;      // or the tag
};

// The way from an endpoint to one address. The lane's lock guards the lists and what follows them.
struct Route : Hook<OnLane> {
  Station* station = nullptr;
  fi_addr_t peer = FI_ADDR_UNSPEC;
  Link* link = nullptr;  // null for a station's own routes

  // Sends and receives wait apart, since a provider can be short of room for either alone.
  List<Op, OnLane> waiting_sends;
  List<Op, OnLane> waiting_receives;
  List<Op, OnLane> posted;
  uint64_t chunks_sent = 0;
  uint64_t last_turn = 0;  // in which it posted a long chunk
  unsigned refusals = 0;   // in a row
  SteadyClock::time_point retry_at;
  std::string failure;  // the provider's words for the first one
};

struct Event {
  enum class Type : uint8_t {
    done,       // `value` is the length, for a receive
    failed,     // Route::failure says why
    withdrawn,  // never posted, cancelled, or lost with its endpoint
    posted,     // a tagged receive is with the provider; its last event is still to come
    landed,     // a peer's write has arrived; `value` is its stamp, and there is no op
  };

  Type type;
  uint64_t value;
  Op* op;
};

}  // namespace weft
