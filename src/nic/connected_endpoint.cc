#include "nic/connected_endpoint.h"

#include <sys/socket.h>
#include <algorithm>

#include "base/random.h"
#include "host/egress.h"
#include "nic/lane.h"
#include "wire/format.h"

namespace weft {
namespace {

// The provider holds a sender back when no buffer is posted, so the count bears only on speed. An
// endpoint for chunks posts one all the same, whose failure tells that the connection has ended.
size_t connected_frames(size_t frame_size) { return frame_size > 0 ? 16 : 1; }

bool keeps_to_nic(const Nic& nic, const IpAddress& peer) {
  if (!nic.interface || !must_bind(*nic.interface, peer)) return false;
  announce_nics(*nic.interface, peer);
  return true;
}

}  // namespace

ConnectedEndpoint::ConnectedEndpoint(EndpointOwner& rail, Lane& lane, size_t frame_size,
                                     Approach& approach)
    : BufferedEndpoint(rail, lane, connected_frames(frame_size), frame_size),
      approach_(approach),
      nic_(rail.nic().facing(approach.peer)),
      bound_(keeps_to_nic(nic_, approach.peer)),
      ours_{approach.cannot_dial, random_token() & ~uint64_t{1}} {
  BufferedEndpoint::attach(opening_);
  for (const uint64_t token : {ours_.token, ours_.token + 1}) {
    listener_ = rail.listeners().expect(nic_, bound_, token, &rail);
  }
}

void ConnectedEndpoint::attach(Route& route) {
  BufferedEndpoint::attach(route);
  route_ = &route;
}

Address ConnectedEndpoint::address() const {
  return Address(reinterpret_cast<const char*>(&ours_), sizeof ours_) + listener_;
}

// The first token is for the caller's outgoing connection. A device that is its own peer dials
// that one, and is called with it.
void ConnectedEndpoint::connect(Route& /*route*/, const Address& peer) {
  wire::Bytes bytes = std::as_bytes(std::span(peer));
  const auto theirs = wire::take<Invitation>(bytes);
  if (!theirs) throw Error(Status::remote_error, "the peer's address is malformed");
  knows_peer_ = true;
  if (ours_.rank() > theirs->rank()) return report_if_connected();
  dials_ = true;
  const Address listener = peer.substr(sizeof *theirs);
  open(out_, nic_, listener, theirs->token, bound_);
  if (ours_.rank() == theirs->rank()) return;
  stop_listening();
  open(in_, nic_, listener, theirs->token + 1, bound_);
}

void ConnectedEndpoint::answer(StreamCall& call) {
  try {
    open(call.token() == ours_.token ? in_ : out_, call);
  } catch (const Error& error) {
    route_->user->on_broken(error.what());
  }
}

template <class... Arguments>
void ConnectedEndpoint::open(Direction& direction, Arguments&&... arguments) {
  if (direction.connection.route != nullptr) {
    throw Error(Status::remote_error, "the peer has dialled out of turn");
  }
  const auto held = lane_.hold();
  direction.endpoint.emplace(lane_.domain(), lane_.await_connection(direction.connection, opening_),
                             std::forward<Arguments>(arguments)...);
}

void ConnectedEndpoint::on_connection_event(const Event& event) {
  if (!is_open()) return;
  if (event.type != Event::Type::done) {
    return route_->user->on_broken("it does not connect: " + opening_.failure);
  }
  Direction& direction = event.op == &in_.connection ? in_ : out_;
  direction.connected = true;
  if (&direction == &in_) start_receiving(in_.endpoint->get(), nullptr);
  report_if_connected();
}

void ConnectedEndpoint::report_if_connected() {
  if (!knows_peer_ || !out_.connected || !in_.connected) return;
  if (dials_) approach_.cannot_dial = false;
  route_->poster = route_->frame_poster = out_.endpoint->get();
  route_->user->on_connected();
}

void ConnectedEndpoint::acknowledge() {
  if (std::exchange(unacknowledged_, 0) > 0 && in_.socket() >= 0) send_tcp_ack(in_.socket());
}

std::optional<TcpCounts> ConnectedEndpoint::sent_counts() const {
  return tcp_counts(out_.socket());
}

uint64_t ConnectedEndpoint::bytes_received() const {
  return tcp_counts(in_.socket()).value_or(TcpCounts{}).bytes_received;
}

bool ConnectedEndpoint::on_failed_receive(const Event& /*event*/) {
  if (!std::exchange(has_ended_, true)) route_->user->on_broken("its connection has ended");
  return false;
}

bool ConnectedEndpoint::drain(Route& /*route*/, const Draining& link, Time now) {
  if (!is_open()) return true;
  if (dials_ && !(out_.connected && in_.connected)) approach_.cannot_dial = true;
  if (!link.wants_rest || !may_receive_rest()) rail_.retire(*this, now);
  return false;
}

// An old provider clears up a half-received read rightly only when it sees the socket end.
void ConnectedEndpoint::prepare_to_close(const std::function<bool()>& poll) {
  if (fi_version() >= rail_.nic().quirks->closes_in_mid_read_from || out_.socket() < 0) return;
  const auto reads = [&] {
    return std::ranges::any_of(routes(), [](const Route* route) {
      return route->posted.find([](const Op& op) { return op.kind == Op::Kind::read; }) != nullptr;
    });
  };
  if (reads()) shutdown(out_.socket(), SHUT_RDWR);
  for (unsigned polls = 0; polls < 4096 && reads(); ++polls) poll();
}

void ConnectedEndpoint::close() {
  stop_listening();
  out_.endpoint.reset();
  in_.endpoint.reset();
  BufferedEndpoint::close();
}

void ConnectedEndpoint::stop_listening() {
  for (const uint64_t token : {ours_.token, ours_.token + 1}) rail_.listeners().forget(token);
}

}  // namespace weft
