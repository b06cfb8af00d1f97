#include "nic/shared_endpoint.h"

#include <algorithm>
#include <thread>

#include "base/random.h"
#include "nic/lane.h"

namespace weft {
namespace {

constexpr int low_latency = 46 << 2;  // as a type-of-service byte
// A link that rejoins must find the provider's state for its peer as it left it.
constexpr Time address_memory = 10s;
// Long enough for what a peer had already sent to arrive.
constexpr Time quiet_time = 30ms;

// A buffer is posted again as soon as it has been read, and providers hold a sender back when none
// is, so the count bears only on speed.
size_t frame_count(const Nic& nic) {
  return std::clamp<size_t>(nic.info->rx_attr->size / 2, 1, most_shared_frames);
}

}  // namespace

SharedEndpoint::SharedEndpoint(EndpointOwner& rail, Lane& lane, size_t frame_size,
                               int traffic_class)
    : BufferedEndpoint(rail, lane, frame_count(rail.nic()), frame_size),
      endpoint_(std::in_place, lane.domain(), traffic_class) {
  if (rail.nic().quirks->frames_on_second_endpoint) second_.emplace(lane.domain(), low_latency);
  registration_ =
      Registration(lane.domain(), &*endpoint_, frame_memory(), local_access, random_token());
  for (Route* route : {&self_, &orphans_}) attach(*route);
  start_receiving(endpoint_->get(), registration_.descriptor());
}

void SharedEndpoint::attach(Route& route) {
  BufferedEndpoint::attach(route);
  route.poster = endpoint_->get();
  route.frame_poster = for_frames().get();
  route.peer_address.clear();
}

Address SharedEndpoint::address() const {
  return second_ ? endpoint_->address() + second_->address() : endpoint_->address();
}

void SharedEndpoint::connect(Route& route, const Address& peer) {
  const Address first = first_address(peer);
  route.peer = endpoint_->resolve(first);
  route.frame_peer = for_frames().resolve(first);
  // The target of a write must know the writer.
  if (second_) endpoint_->resolve(peer.substr(first.size()));
  route.peer_address = peer;
  route.user->on_connected();
}

Route& SharedEndpoint::route_to_self() {
  if (self_.peer == FI_ADDR_UNSPEC) self_.peer = endpoint_->resolve(endpoint_->address());
  return self_;
}

bool SharedEndpoint::drain(Route& route, const Draining& link, Time now) {
  if (link.stuck) rail_.retire(*this, now);
  // Cancelled any sooner, a receive could leave its message stranded in the provider.
  if (is_open() && link.sealed) lane_.cancel_receives(route);
  return true;
}

unsigned SharedEndpoint::adopt_frames(Route& route) {
  unsigned count = 0;
  for (Op& frame : route.posted) {
    frame.route = &orphans_;
    orphans_.posted.push_back(frame);
    ++count;
  }
  return count;
}

void SharedEndpoint::detach(Route& route, bool stalled, Time now) {
  BufferedEndpoint::detach(route, stalled, now);
  size_t orphans = 0;
  for ([[maybe_unused]] const Op& orphan : orphans_.posted) ++orphans;
  if (!route.peer_address.empty()) {
    departures_.push_back({route.peer_address, now + address_memory, orphans > 0});
  }
  if (orphans > frames_each_way() / 2 ||
      (stalled && rail_.nic().quirks->stalls_after_failed_send)) {
    rail_.retire(*this, now);
  }
}

void SharedEndpoint::forget_old_peers(Time now) {
  for (; !departures_.empty() && now >= departures_.front().forget_at; departures_.pop_front()) {
    const auto& [peer, forget_at, has_orphans] = departures_.front();
    if (has_orphans && !orphans_.posted.empty()) {
      departures_.push_back({peer, now + address_memory, true});
      continue;
    }
    const Address first = first_address(peer);
    endpoint_->release(first);
    for_frames().release(first);
    if (second_) endpoint_->release(peer.substr(first.size()));
  }
}

// A lost frame is sent again. But the receive may have been used up by a write, whose sender has
// seen success. Only a fence shows that such a chunk is missing.
bool SharedEndpoint::on_failed_receive(const Event& event) {
  if (event.type != Event::Type::failed) return true;
  rail_.count_error();
  for (const Route* route : routes()) {
    if (route->user != nullptr && rail_.nic().writes_use_receives()) route->user->withdraw();
  }
  return true;
}

// A NIC drops the completions of a closed endpoint, though their senders have seen success. And
// efa-direct keeps its queue locked from an error until a read finds it empty. No receive is posted
// again meanwhile, so the completions do run out.
void SharedEndpoint::prepare_to_close(const std::function<bool()>& poll) {
  const Time wait = rail_.nic().quirks->drain_before_close ? quiet_time : Time{};
  for (auto last = SteadyClock::now();; std::this_thread::yield()) {
    const auto now = SteadyClock::now();
    if (poll()) {
      last = SteadyClock::now();
    } else if (now - last >= wait) {
      return;
    }
  }
}

void SharedEndpoint::close() {
  if (rail_.nic().needs(FI_MR_ENDPOINT)) registration_ = {};
  second_.reset();
  endpoint_.reset();
  registration_ = {};
  BufferedEndpoint::close();
}

}  // namespace weft
