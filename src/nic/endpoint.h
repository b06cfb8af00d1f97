// The way from a link to libfabric, with its frame buffers. It is one of two kinds: a
// SharedEndpoint, which all the links on a rail use, or a ConnectedEndpoint for a single link.
#pragma once

#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "base/pages.h"
#include "fabric/domain.h"
#include "fabric/sockets.h"
#include "nic/op.h"

namespace weft {

class Lane;
class StreamListeners;

// The rail of an endpoint.
class EndpointOwner {
 public:
  virtual const Nic& nic() const = 0;
  virtual StreamListeners& listeners() const = 0;
  virtual void retire(BufferedEndpoint& endpoint, Time now) = 0;
  virtual void count_error() = 0;

 protected:
  ~EndpointOwner() = default;
};

// What a link that is going down knows.
struct Draining {
  bool sealed;      // by its own count, nothing more can arrive
  bool stuck;       // it has had its time, and something may still arrive or is still being sent
  bool wants_rest;  // the peer may have ended, and what it had sent is still wanted
};

// The device's lock guards it. It keeps its lane's worker out by itself.
class BufferedEndpoint {
 public:
  virtual ~BufferedEndpoint() = default;

  Lane& lane() const { return lane_; }
  bool is_open() const { return open_; }
  // Every route that may have operations here.
  const std::vector<Route*>& routes() const { return routes_; }

  // The life of a link's route, in order. `address` is what the peer needs for `connect`, which
  // throws if the peer's is of no use. The route's user is told when it has connected.
  virtual void attach(Route& route);
  virtual Address address() const = 0;
  virtual void connect(Route& route, const Address& peer) = 0;
  // Call it at each tick until the link has drained. False means that it cannot have yet.
  virtual bool drain(Route& route, const Draining& link, Time now) = 0;
  // Takes over the frames that the provider still holds, and returns how many they are.
  virtual unsigned adopt_frames(Route& /*route*/) { return 0; }
  // `stalled` says that the route's frames were delivered and never answered.
  virtual void detach(Route& route, bool stalled, Time now);

  // Whether bytes that the peer sent before it ended may still come.
  virtual bool may_receive_rest() const { return false; }
  // What the kernel has counted and measured for the route, where it does. Only `bytes_received`
  // concerns what comes in.
  virtual std::optional<TcpCounts> sent_counts() const { return std::nullopt; }
  virtual uint64_t bytes_received() const { return 0; }
  // Keeps the kernel from acknowledging each short chunk while it is being read, for a while.
  virtual void delay_acknowledgements() const {}

  // A buffer for a frame to send. Null when all are in use.
  Op* take_frame() {
    if (free_frames_.empty()) return nullptr;
    Op* frame = free_frames_.back();
    free_frames_.pop_back();
    return frame;
  }
  void return_frame(Op& frame) { free_frames_.push_back(&frame); }
  // Points `op` at a few registered bytes, for a flush to read into or an empty chunk to name.
  void use_scratch(Op& op) const;

  // For the lane and the rails.
  bool short_of_receives() const { return !inbound_.waiting_receives.empty(); }
  // The receive of a frame has ended without one. Returns whether to post it again.
  virtual bool on_failed_receive(const Event& event) = 0;
  // `poll` reads completions, and returns whether there were any.
  virtual void prepare_to_close(const std::function<bool()>& poll) = 0;
  // Only Lane::close may call this while operations are posted.
  virtual void close() { open_ = false; }

 protected:
  // It has `frames` buffers for each direction. With a `frame_size` of 0 it carries only chunks.
  BufferedEndpoint(EndpointOwner& rail, Lane& lane, size_t frames, size_t frame_size);

  size_t frames_each_way() const { return frames_.size() / 2; }
  Memory frame_memory() const { return {memory_.data(), memory_.size()}; }
  // Keeps the receive buffers posted there from now on.
  void start_receiving(fid_ep* endpoint, void* descriptor);

  EndpointOwner& rail_;
  Lane& lane_;

 private:
  bool open_ = true;
  std::vector<Op> frames_;  // the receives come first
  std::vector<Op*> free_frames_;
  Pages memory_;
  void* descriptor_ = nullptr;
  Route inbound_;
  std::vector<Route*> routes_;
};

}  // namespace weft
