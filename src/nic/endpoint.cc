#include "nic/endpoint.h"

#include "base/rounding.h"
#include "host/cpus.h"
#include "nic/lane.h"
#include "wire/format.h"

namespace weft {
namespace {

constexpr size_t scratch_size = 128;

size_t stride_of(size_t frame_size) { return round_up(frame_size, wire::chunk_alignment); }

}  // namespace

BufferedEndpoint::BufferedEndpoint(EndpointOwner& rail, Lane& lane, size_t frames,
                                   size_t frame_size)
    : rail_(rail),
      lane_(lane),
      frames_(2 * frames),
      memory_(scratch_size + frames_.size() * stride_of(frame_size)) {
  place_on_node(memory_.data(), memory_.size(), rail.nic().place.numa_node);
  for (size_t i = 0; i < frames_.size(); ++i) {
    Op& frame = frames_[i];
    frame.kind = Op::Kind::frame_in;
    frame.data = memory_.data() + scratch_size + i * stride_of(frame_size);
    frame.size = frame_size;
    if (i >= frames) return_frame(frame);
  }
  BufferedEndpoint::attach(inbound_);
}

void BufferedEndpoint::start_receiving(fid_ep* endpoint, void* descriptor) {
  descriptor_ = descriptor;
  for (Op& frame : frames_) frame.descriptor = descriptor;
  inbound_.poster = endpoint;
  for (Op& frame : std::span(frames_).first(frames_each_way())) lane_.submit(frame, inbound_);
}

void BufferedEndpoint::attach(Route& route) {
  routes_.push_back(&route);
  route.endpoint = this;
  route.failure.clear();
  route.chunks_sent = route.refusals = 0;
}

void BufferedEndpoint::detach(Route& route, bool /*stalled*/, Time /*now*/) {
  std::erase(routes_, &route);
}

void BufferedEndpoint::use_scratch(Op& op) const {
  op.data = memory_.data();
  op.descriptor = descriptor_;
}

}  // namespace weft
