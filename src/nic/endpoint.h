// An endpoint with its frame buffers. Where endpoints are cheap each link has one of its own;
// elsewhere all the links on a rail share one.
#pragma once

#include <list>
#include <optional>
#include <vector>

#include "base/pages.h"
#include "fabric/sockets.h"
#include "nic/op.h"

namespace weft {

// Whoever may use its lane may use it.
class BufferedEndpoint {
 public:
  // With a `frame_size` of 0 it carries only chunks.
  BufferedEndpoint(Domain& domain, unsigned lane, size_t frame_size, int traffic_class);
  ~BufferedEndpoint() { close(); }

  // Its lane's place on the rail.
  unsigned lane() const { return lane_; }
  bool shared() const { return !nic_.quirks->cpu_copies; }
  bool is_open() const { return endpoint_.has_value(); }
  Endpoint& get() { return *endpoint_; }
  // These may be the same as the one that receives.
  fid_ep* frame_sender() const { return frame_sender_; }
  fid_ep* chunk_sender() const { return chunk_sender_; }
  // Only Lane::close may call this while operations are posted.
  void close();

  // What a peer needs for `connect`.
  Address address() const;
  void attach(Route& route);
  // Has a link's own endpoint keep to its NIC, as host/egress.h describes.
  void bind_to(const Interface& interface);
  // For after a refused post, which is when the provider dials.
  void bind_dialled_socket(const Route& route);
  // The socket of a link's own endpoint, as it was last found. Finding it takes a call for each
  // descriptor of the process.
  const ProviderSocket& socket() const { return socket_; }
  void find_socket(const Route& route);
  // Throws if the address is of no use.
  void connect(Route& route, const Address& peer);
  void detach(Route& route, Time now);
  // Takes out of the address vector those that no link has used for a while.
  void forget_old_peers(Time now) {
    if (!departures_.empty() && now >= departures_.front().forget_at) forget_departed(now);
  }
  // Every route that may have operations here.
  const std::vector<Route*>& routes() const { return routes_; }

  // Those that have to be severed before it closes.
  void add_sockets(EndpointSockets& sockets);
  void add_dialled(EndpointSockets& sockets, const Route& route) const;

  // The buffers that are to be kept posted, and their route.
  std::span<Op> receive_buffers() { return std::span(frames_).first(receives_); }
  Route& inbound() { return inbound_; }
  bool short_of_receives() const { return !inbound_.waiting_receives.empty(); }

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
  Route& route_to_self();

  // Takes over a frame that the provider still holds when its link ends.
  void adopt(Op& frame);
  void count_abandoned_send() { ++abandoned_sends_; }
  // Whether these two have used up so much room that the endpoint had better be replaced.
  bool clogged() const;

 private:
  static constexpr size_t scratch_size = 128;

  struct Departure {
    Address peer;
    Time forget_at;
    bool has_orphans;
  };

  Address first_address(const Address& peer) const {
    return peer.substr(0, second_ ? peer.size() / 2 : peer.size());
  }
  void forget_departed(Time now);
  Endpoint& for_frames() { return second_ ? *second_ : *endpoint_; }
  Endpoint& for_chunks();

  const Nic& nic_;
  const unsigned lane_;
  const size_t receives_;
  std::vector<Op> frames_;  // the receives come first
  std::vector<Op*> free_frames_;
  Pages memory_;
  Registration registration_;
  std::optional<Endpoint> endpoint_;
  std::optional<Endpoint> second_;
  fid_ep* frame_sender_;
  fid_ep* chunk_sender_;
  Route inbound_;
  Route self_;
  Route orphans_;
  std::vector<Route*> routes_;
  std::list<Departure> departures_;
  size_t abandoned_sends_ = 0;
  const Interface* bound_to_ = nullptr;
  ProviderSocket socket_;
};

}  // namespace weft
