#include "transport/connection.h"

#include "base/log.h"
#include "transport/session.h"

namespace weft {
namespace {

std::string oversized(uint32_t size, uint32_t room, const std::string& peer) {
  return format(
      "A message of {} bytes is larger than its receive of {} bytes, on a connection "
      "with {}: the ranks probably disagree on a count or a data type",
      size, room, peer);
}

}  // namespace

Connection::Connection(Session& session, Side side, uint32_t id)
    : session_(session), resources_(session.resources()), side_(side), id_(id) {}

void Connection::fail(Status status, std::string cause) {
  if (failed()) return;
  status_ = status;
  cause_ = std::move(cause);
  session_.awaited(wait_) -= std::exchange(awaited_, 0);
  on_failed();
}

Status Connection::report() {
  if (std::exchange(reported_, true)) return status_;
  if (cause_.empty()) {
    session_.report();
  } else {
    log::warn("{}", cause_);
  }
  return status_;
}

Error Connection::failure() const {
  return {status_, "{}", cause_.empty() ? session_.failure() : cause_};
}

void Connection::on_close(const wire::Close& close) {
  their_id_ = 0;
  switch (close.reason) {
    case wire::Close::Reason::oversized:
      return fail(Status::invalid_usage, oversized(close.size, close.room, session_.peer()));
    case wire::Close::Reason::no_listener:
      return fail(Status::remote_error,
                  format("The peer {} has no such listener: the handle is stale or damaged",
                         session_.peer()));
    default:
      return fail(Status::remote_error,
                  format("The peer {} has closed or aborted its end of a connection on rail {}",
                         session_.peer(), resources_.plan.name()));
  }
}

void Connection::send_close(wire::Close::Reason reason, uint32_t size, uint32_t room) {
  if (their_id_ == 0 || session_.failed()) return;
  session_.control().say(wire::Close{std::exchange(their_id_, 0), reason, size, room});
}

void Connection::hang_up() {
  send_close(wire::Close::Reason::closed);
  fail(Status::invalid_usage,
       "A connection was used after an open request's memory was deregistered");
}

void Connection::refuse_oversized(uint32_t size, uint32_t room) {
  send_close(wire::Close::Reason::oversized, size, room);
  // This comes before the peer's leaving, which a late receive may already know of.
  if (failed_remotely()) {
    status_ = Status::invalid_usage;
    cause_ = oversized(size, room, session_.peer());
  }
  fail(Status::invalid_usage, oversized(size, room, session_.peer()));
}

bool Connection::check_buffer(const std::byte* data, size_t size, const Region* region) const {
  const Terms& terms = session_.terms();
  const bool receives = side_ == Side::receiver;
  if (size == 0 || (region != nullptr ? region->covers(resources_.rails, data, size, receives)
                                      : data != nullptr && terms.goes_eagerly(size))) {
    return true;
  }
  log::warn("The {} bytes at {} do not lie in memory that was registered to {} on this device",
            size, static_cast<const void*>(data), receives ? "receive" : "send");
  return false;
}

void Connection::await(Wait wait) {
  wait_ = wait;
  ++awaited_;
  ++session_.awaited(wait);
}

void Connection::stop_awaiting(Wait wait) {
  if (failed()) return;
  --awaited_;
  --session_.awaited(wait);
}

void Connection::owe() { session_.owed_until = owed_until_ = session_.control().outbox().end(); }

}  // namespace weft
