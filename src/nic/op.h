// What is handed to a lane, and what comes back.
#pragma once

#include <rdma/fabric.h>

#include <string>

#include "base/clock.h"
#include "base/list.h"

namespace weft {

class BufferedEndpoint;
struct OpSlot;
struct Route;

struct OnLane;

// One libfabric operation. From Lane::submit until its last event, it belongs to the lane.
struct Op : Hook<OnLane> {
  enum class Kind : uint8_t {
    frame_out,
    frame_to_ring,
    frame_in,
    connection,  // it stands for a connected endpoint until that has connected
    tagged_receive,
    tagged_send,
    write,        // with completion data
    plain_write,  // of which the target learns nothing
    read,
  };

  bool sends_frame() const { return kind <= Kind::frame_to_ring; }
  bool receives() const { return kind == Kind::frame_in || kind == Kind::tagged_receive; }
  // Whether it touches memory of the peer's that the peer may want back.
  bool reaches_peer() const { return kind >= Kind::tagged_send; }

  Kind kind;
  bool cancelled = false;
  Route* route;
  OpSlot* slot = nullptr;  // while the provider has it
  std::byte* data;
  size_t size;
  void* descriptor;
  uint64_t address;  // remote
  uint64_t key;      // or the tag
  uint64_t completion_data;
};

struct Event {
  enum class Type : uint8_t {
    done,
    failed,     // Route::failure says why
    withdrawn,  // never posted, cancelled, or lost with its endpoint
    posted,     // a tagged receive that had to wait is now with the provider; not its last event
    landed,     // a peer's write has arrived; there is no op
  };

  Type type;
  uint32_t length;  // of what was received or landed
  Op* op;
  uint64_t completion_data;
};

// Whoever submits operations on a route.
class RouteUser {
 public:
  virtual void on_event(const Event& event) = 0;
  // From now on operations may be submitted.
  virtual void on_connected() = 0;
  // The endpoint could not connect, or its connection has ended.
  virtual void on_broken(std::string why) = 0;
  // The endpoint is going to close, so nothing more may be submitted.
  virtual void withdraw() = 0;
  // Whether the endpoint can now close without harm, or has waited long enough.
  virtual bool has_drained(Time now) const = 0;

 protected:
  ~RouteUser() = default;
};

// The way from an endpoint to one address. The lane guards the lists and every field below them.
struct Route : Hook<OnLane> {
  BufferedEndpoint* endpoint = nullptr;
  fid_ep* poster = nullptr;
  fi_addr_t peer = FI_ADDR_UNSPEC;
  fid_ep* frame_poster = nullptr;  // these two are the same, unless frames leave another endpoint
  fi_addr_t frame_peer = FI_ADDR_UNSPEC;
  RouteUser* user = nullptr;  // null for an endpoint's own routes

  // Each kind waits apart: a provider can be short of room for one alone, and frames go first.
  List<Op, OnLane> waiting_frames;
  List<Op, OnLane> waiting_receives;
  List<Op, OnLane> waiting_chunks;
  List<Op, OnLane> posted;
  uint64_t chunks_sent = 0;
  uint64_t last_turn = 0;  // in which it posted a long chunk
  unsigned refusals = 0;   // in a row
  Time retry_at{};
  std::string failure;       // the provider's words for the first one
  std::string peer_address;  // on a shared endpoint; empty until it is connected
};

}  // namespace weft
