#include "nic/endpoint.h"

#include <algorithm>

#include "base/random.h"
#include "base/rounding.h"
#include "host/cpus.h"
#include "host/egress.h"
#include "nic/tuning.h"
#include "wire/format.h"

namespace weft {
namespace {

constexpr int low_latency = 46 << 2;  // as a type-of-service byte

// A link that rejoins must find the provider's state for its peer as it left it.
constexpr Time address_memory = 10s;

// Frames in each direction. A buffer is posted again as soon as it has been read, and providers
// hold a sender back when none is, so the count bears only on speed.
size_t frame_count(const Nic& nic, size_t frame_size) {
  // An endpoint for chunks gets no frames, but its first post makes tcp fill a pool of 16 MiB. That
  // is better done now, by all lanes at once, than in the middle of some later transfer.
  if (frame_size == 0) return 1;
  return nic.quirks->cpu_copies
             ? 16
             : std::clamp<size_t>(nic.info->rx_attr->size / 2, 1, most_shared_frames);
}

size_t stride_of(size_t frame_size) { return round_up(frame_size, wire::chunk_alignment); }

}  // namespace

BufferedEndpoint::BufferedEndpoint(Domain& domain, unsigned lane, size_t frame_size,
                                   int traffic_class)
    : nic_(domain.nic()),
      lane_(lane),
      receives_(frame_count(nic_, frame_size)),
      frames_(2 * receives_),
      memory_(scratch_size + frames_.size() * stride_of(frame_size)),
      endpoint_(std::in_place, domain, traffic_class) {
  if (const SecondEndpoint use = nic_.quirks->second_endpoint; use != SecondEndpoint::none) {
    second_.emplace(domain, use == SecondEndpoint::sends_frames ? low_latency : traffic_class);
  }
  frame_sender_ = for_frames().get();
  chunk_sender_ = for_chunks().get();
  place_on_node(memory_.data(), memory_.size(), nic_.place.numa_node);
  if (!nic_.quirks->over_ip) {
    registration_ = Registration(domain, &*endpoint_, {memory_.data(), memory_.size()},
                                 local_access, random_token());
  }
  for (size_t i = 0; i < frames_.size(); ++i) {
    Op& frame = frames_[i];
    frame.kind = Op::Kind::frame_in;
    frame.data = memory_.data() + scratch_size + i * stride_of(frame_size);
    frame.size = frame_size;
    frame.descriptor = registration_.descriptor();
    if (i >= receives_) return_frame(frame);
  }
  for (Route* route : {&inbound_, &self_, &orphans_}) attach(*route);
}

Endpoint& BufferedEndpoint::for_chunks() {
  return nic_.quirks->second_endpoint == SecondEndpoint::sends_all ? *second_ : *endpoint_;
}

void BufferedEndpoint::close() {
  if (nic_.needs(FI_MR_ENDPOINT)) registration_ = {};
  second_.reset();
  endpoint_.reset();
  registration_ = {};
}

Address BufferedEndpoint::address() const {
  return second_ ? endpoint_->address() + second_->address() : endpoint_->address();
}

void BufferedEndpoint::attach(Route& route) {
  routes_.push_back(&route);
  route.endpoint = this;
  route.failure.clear();
  route.peer_address.clear();
  route.has_orphans = false;
  route.chunks_sent = route.refusals = 0;
}

// What the listener accepts is bound as it is.
void BufferedEndpoint::bind_to(const Interface& interface) {
  bound_to_ = &interface;
  EndpointSockets sockets;
  sockets.add_endpoint(endpoint_->address());
  for (const int listener : sockets.find()) bind_to_nic(listener, interface);
}

// The provider dials within the post, so its socket can be bound only afterwards.
[[gnu::noinline]] void BufferedEndpoint::bind_dialled_socket(const Route& route) {
  if (bound_to_ == nullptr) return;
  find_socket(route);
  if (const auto socket = socket_.descriptor()) move_to_nic(*socket, *bound_to_);
}

void BufferedEndpoint::find_socket(const Route& route) {
  EndpointSockets sockets;
  sockets.add_endpoint(endpoint_->address());
  add_dialled(sockets, route);
  socket_.find(sockets);
}

void BufferedEndpoint::connect(Route& route, const Address& peer) {
  const Address first = first_address(peer);
  route.peer = for_chunks().resolve(first);
  route.frame_peer = for_frames().resolve(first);
  // The target of a write must know the writer.
  if (second_) endpoint_->resolve(peer.substr(first.size()));
  route.peer_address = peer;
}

void BufferedEndpoint::detach(Route& route, Time now) {
  std::erase(routes_, &route);
  if (route.peer_address.empty()) return;
  departures_.push_back({route.peer_address, now + address_memory, route.has_orphans});
}

void BufferedEndpoint::forget_departed(Time now) {
  for (; !departures_.empty() && now >= departures_.front().forget_at; departures_.pop_front()) {
    const auto& [peer, forget_at, has_orphans] = departures_.front();
    if (has_orphans && !orphans_.posted.empty()) {
      departures_.push_back({peer, now + address_memory, true});
      continue;
    }
    const Address first = first_address(peer);
    for_chunks().release(first);
    for_frames().release(first);
    if (second_) endpoint_->release(peer.substr(first.size()));
  }
}

// A dialled socket is named only if a read may be under way on it, since what others have dialled
// to the same address is cut too. Over IP only rxm shares an endpoint, and it reads of its own
// accord.
void BufferedEndpoint::add_sockets(EndpointSockets& sockets) {
  sockets.add_endpoint(endpoint_->address());
  if (second_) sockets.add_endpoint(second_->address());
  const auto is_read = [](const Op& op) { return op.kind == Op::Kind::read; };
  for (const Route* route : routes_) {
    if (route->user == nullptr) continue;
    if (shared() || route->posted.find(is_read) != nullptr) add_dialled(sockets, *route);
  }
}

void BufferedEndpoint::add_dialled(EndpointSockets& sockets, const Route& route) const {
  sockets.add_dialled(endpoint_->address(), first_address(route.peer_address));
}

void BufferedEndpoint::use_scratch(Op& op) const {
  op.data = memory_.data();
  op.descriptor = registration_.descriptor();
}

Route& BufferedEndpoint::route_to_self() {
  if (self_.peer == FI_ADDR_UNSPEC) self_.peer = for_chunks().resolve(endpoint_->address());
  return self_;
}

void BufferedEndpoint::adopt(Op& frame) {
  frame.route->has_orphans = true;
  frame.route = &orphans_;
  orphans_.posted.push_back(frame);
}

bool BufferedEndpoint::clogged() const {
  size_t count = 0;
  for ([[maybe_unused]] const Op& orphan : orphans_.posted) ++count;
  return count > receives_ / 2 || abandoned_sends_ > nic_.info->tx_attr->size / 4;
}

}  // namespace weft
