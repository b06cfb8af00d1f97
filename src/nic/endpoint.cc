#include "nic/endpoint.h"

#include <algorithm>

#include "base/random.h"
#include "host/cpus.h"

namespace weft {
namespace {

constexpr int low_latency = 46 << 2;  // as a type-of-service byte

// Frames in each direction. A buffer is posted again as soon as it has been read, and providers
// hold a sender back when none is, so the count bears only on speed.
size_t frame_count(const Nic& nic, size_t frame_size) {
  // An endpoint for chunks gets no frames, but its first post makes tcp fill a pool of 16 MiB. That
  // is better done now, by all lanes at once, than in the middle of some later transfer.
  if (frame_size == 0) return 1;
  return nic.quirks->cpu_copies ? 16 : std::clamp<size_t>(nic.info->rx_attr->size / 2, 1, 256);
}

size_t stride_of(size_t frame_size) { return (frame_size + 127) / 128 * 128; }

}  // namespace

BufferedEndpoint::BufferedEndpoint(Domain& domain, unsigned lane, size_t frame_size,
                                   int traffic_class)
    : nic_(domain.nic()),
      lane_(lane),
      receives_(frame_count(nic_, frame_size)),
      frames_(2 * receives_),
      memory_(scratch_size + frames_.size() * stride_of(frame_size)),
      endpoint_(std::in_place, domain, traffic_class) {
  if (nic_.quirks->control_endpoint) control_.emplace(domain, low_latency);
  frame_sender_ = (control_ ? control_ : endpoint_)->get();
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

void BufferedEndpoint::close() {
  if (nic_.needs(FI_MR_ENDPOINT)) registration_ = {};
  control_.reset();
  endpoint_.reset();
  registration_ = {};
}

Address BufferedEndpoint::address() const {
  return control_ ? endpoint_->address() + control_->address() : endpoint_->address();
}

void BufferedEndpoint::attach(Route& route) {
  routes_.push_back(&route);
  route.endpoint = this;
  route.failure.clear();
  route.chunks_sent = route.refusals = 0;
}

void BufferedEndpoint::connect(Route& route, const Address& peer) {
  if (!control_) {
    route.frame_peer = route.peer = endpoint_->resolve(peer);
    return;
  }
  const size_t half = peer.size() / 2;
  route.peer = endpoint_->resolve(peer.substr(0, half));
  route.frame_peer = control_->resolve(peer.substr(0, half));
  endpoint_->resolve(peer.substr(half));  // the target of a write must know the writer
}

void BufferedEndpoint::use_scratch(Op& op) const {
  op.data = memory_.data();
  op.descriptor = registration_.descriptor();
}

Route& BufferedEndpoint::route_to_self() {
  if (self_.peer == FI_ADDR_UNSPEC) self_.peer = endpoint_->resolve(endpoint_->address());
  return self_;
}

void BufferedEndpoint::adopt(Op& frame) {
  frame.route = &orphans_;
  orphans_.posted.push_back(frame);
}

bool BufferedEndpoint::clogged() const {
  size_t count = 0;
  for ([[maybe_unused]] const Op& orphan : orphans_.posted) ++count;
  return count > receives_ / 2;
}

}  // namespace weft
