#include "message/connection.h"

#include "base/log.h"

namespace weft {
namespace {

std::string oversized(uint32_t size, uint32_t room, const Peer& peer) {
  return format(
      "A message of {} bytes is larger than its receive of {} bytes, on a connection "
      "with {}: the ranks probably disagree on a count or a data type",
      size, room, peer.identity().text());
}

}  // namespace

Connection::Connection(Peer& peer, Pools& pools, Side side, uint32_t id)
    : peer_(peer),
      parcels_(Parcels::of(peer)),
      pools_(pools),
      stream_(peer_.stream()),
      agreement_(peer_.agreement()),
      registrar_(peer_.rails().registrar()),
      side_(side),
      id_(id) {}

[[gnu::cold, gnu::noinline]] void Connection::fail(Status status, std::string cause) {
  if (!failed()) {
    status_ = status;
    cause_ = std::move(cause);
    on_failed();
    for (const Wait wait : {Wait::connect, Wait::send, Wait::receive, Wait::grant}) {
      peer_.stop_awaiting(wait, std::exchange(awaited_[static_cast<size_t>(wait)], 0));
    }
  }
  if (!is_heard()) stop_lingering();
}

[[gnu::cold, gnu::noinline]] Status Connection::report() {
  if (std::exchange(reported_, true)) return status_;
  if (cause_.empty()) {
    peer_.log_failure();
  } else {
    log::warn("{}", cause_);
    record(EventKind::error, peer_.identity(), cause_);
  }
  return status_;
}

Error Connection::failure() const {
  return {status_, "{}", cause_.empty() ? peer_.failure() : cause_};
}

[[gnu::cold, gnu::noinline]] void Connection::on_close(const wire::Close& close) {
  their_id_ = 0;
  const std::string name = peer_.identity().text();
  switch (close.reason) {
    case wire::Close::Reason::oversized:
      return fail(Status::invalid_usage, oversized(close.size, close.room, peer_));
    case wire::Close::Reason::no_listener:
      return fail(Status::remote_error,
                  format("The peer {} has no such listener: the handle is stale or damaged", name));
    case wire::Close::Reason::disagreement:
      if (!peer_.disagreement().empty()) return fail(Status::invalid_usage, peer_.disagreement());
      [[fallthrough]];
    default:
      return fail(Status::remote_error,
                  format("The peer {} has closed or aborted its end of a connection on rail {}",
                         name, peer_.rails().name()));
  }
}

void Connection::send_close(wire::Close close) {
  if (!is_heard()) return;
  prepare_close(close);
  close.connection = std::exchange(their_id_, 0);
  stream_.append(close);
}

DrainingLinks Connection::abort() {
  if (awaited(Wait::send) + awaited(Wait::receive) > 0) {
    record(EventKind::abort, peer_.identity());
    request_dump(DumpReason::abort);
  }
  if (!lingers()) send_close({.reason = wire::Close::Reason::closed});
  fail(Status::invalid_usage,
       "A connection was used after an open request's memory was deregistered");
  if (!peer_.failed()) stream_.send();
  return revoke() ? peer_.draining_links() : DrainingLinks();
}

[[gnu::cold, gnu::noinline]] void Connection::refuse_oversized(uint32_t size, uint32_t room) {
  send_close({.reason = wire::Close::Reason::oversized, .size = size, .room = room});
  // This comes before the peer's leaving, which a late receive may already know of.
  if (failed_remotely()) {
    status_ = Status::invalid_usage;
    cause_ = oversized(size, room, peer_);
  }
  fail(Status::invalid_usage, oversized(size, room, peer_));
}

// What travels in the stream is copied, and needs no registration.
[[gnu::cold, gnu::noinline]] bool Connection::check_unregistered(const Buffer& buffer) const {
  if (buffer.size == 0 ||
      (buffer.region == nullptr && buffer.data != nullptr && agreement_.fits_stream(buffer.size))) {
    return true;
  }
  log::warn("The {} bytes at {} do not lie in memory that was registered to {} on this device",
            buffer.size, static_cast<const void*>(buffer.data),
            side_ == Side::receiver ? "receive" : "send");
  return false;
}

}  // namespace weft
