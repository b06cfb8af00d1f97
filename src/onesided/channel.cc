#include "onesided/channel.h"

#include "base/log.h"

namespace weft::onesided {
namespace {

// A link that joins again must find these in force, so they cannot wait behind a parcel.
bool is_urgent(const wire::Record& record) {
  const auto is_forced = [](const wire::Withdraw& withdraw, wire::Bytes) {
    return withdraw.gone != 0;
  };
  const auto is_failure = [](const wire::Leave& leave, wire::Bytes) {
    return leave.reason != wire::Leave::Reason::closed;
  };
  return record.type == wire::Type::segment ||
         (record.type == wire::Type::withdraw &&
          wire::parse<wire::Withdraw>(record.body, is_forced)) ||
         (record.type == wire::Type::leave && wire::parse<wire::Leave>(record.body, is_failure));
}

}  // namespace

Channel::Channel(GroupState& group, Peer& peer, uint32_t rank, uint32_t id)
    : Partner(peer, rank, id),
      directory(group, *this),
      initiator(group, *this, directory),
      target(group, *this, initiator),
      gpu_work_(group.gpu_work),
      exposure_(peer.expose()),
      backlog_(&peer.memory()) {
  peer_.await(Wait::connect);
}

Channel::~Channel() {
  if (!joined_) peer_.stop_awaiting(Wait::connect);
}

void Channel::on_joined(uint32_t their_id) {
  if (std::exchange(joined_, true)) return;
  if (!failed()) {
    their_id_ = their_id;
    Parcels::of(peer_).receiver.offer_credit();
  }
  peer_.stop_awaiting(Wait::connect);
}

// ---- Records

bool Channel::on_record(const wire::Record& record) {
  constexpr size_t longest_backlog = 64 << 20;
  if (record.type == wire::Type::put) {
    peer_.stream_rail().count_received(record.body.size() -
                                       std::min(record.body.size(), sizeof(wire::Put)));
  }
  if (backlog_.empty() || is_urgent(record)) return apply(record);
  std::pmr::vector<std::byte>& later = backlog_.back().later;
  const wire::Head head{record.type, static_cast<uint32_t>(record.body.size())};
  for (const wire::Bytes part : {wire::bytes_of(head), record.body}) {
    later.insert(later.end(), part.begin(), part.end());
  }
  backlog_size_ += sizeof head + head.size;
  return backlog_size_ <= longest_backlog;
}

void Channel::on_puts(ParcelClaim parcel) {
  IncomingParcel& puts = *parcel;
  puts.tell(*this);
  backlog_.push_back({std::move(parcel), std::pmr::vector<std::byte>(&peer_.memory())});
  on_parcel_chunk(puts);
}

void Channel::on_parcel_chunk(IncomingParcel& /*parcel*/) {
  while (!backlog_.empty() && backlog_.front().puts->is_whole()) {
    Backlog first = std::move(backlog_.front());
    backlog_.pop_front();
    backlog_size_ -= first.later.size();
    if (!apply_parcel(std::move(first.puts)) || !apply_all(first.later))
      return peer_.reject("record");
  }
}

// The GPU agent reads the data where it has landed, so a parcel with writes for it stays claimed.
bool Channel::apply_parcel(ParcelClaim parcel) {
  const size_t earlier_writes = gpu_work_.writes.size();
  const bool applied = apply_all(gpu_work_.parcels.emplace_back(std::move(parcel))->open());
  const auto added = std::span(gpu_work_.writes).subspan(earlier_writes);
  if (added.empty() || added.back().in_parcel == nullptr) gpu_work_.parcels.pop_back();
  return applied;
}

bool Channel::apply_all(wire::Bytes records) {
  while (!records.empty() && !failed()) {
    const auto record = wire::take_record(records);
    if (!record || !apply(*record)) return false;
  }
  return true;
}

bool Channel::apply(const wire::Record& record) {
  const wire::Bytes body = record.body;
  switch (record.type) {
    case wire::Type::put: return wire::deliver(body, target, &Target::on_put);
    case wire::Type::get: return wire::deliver(body, target, &Target::on_get);
    case wire::Type::consumed: return wire::deliver(body, initiator, &Initiator::on_consumed);
    case wire::Type::segment: return wire::deliver(body, directory, &Directory::on_segment);
    case wire::Type::withdraw: return wire::deliver(body, directory, &Directory::on_withdraw);
    case wire::Type::release: return wire::deliver(body, directory, &Directory::on_release);
    case wire::Type::leave: return wire::deliver(body, *this, &Channel::on_leave);
    default: return false;
  }
}

// ---- The end

void Channel::send_leave(wire::Leave::Reason reason) {
  if (their_id_ == 0 || peer_.failed()) return;
  peer_.stream().append(wire::Leave{std::exchange(their_id_, 0), reason});
  leave_ends_at_ = peer_.mark_must_deliver();
}

void Channel::leave() {
  send_leave(wire::Leave::Reason::closed);
  left_ |= !failed();
  fail(Status::invalid_usage, "The group was closed with operations open");
}

bool Channel::on_leave(const wire::Leave& leave, wire::Bytes /*tail*/) {
  their_id_ = 0;
  left_ = leave.reason == wire::Leave::Reason::closed;
  const char* what = left_ ? "has left the group"
                     : leave.reason == wire::Leave::Reason::no_listener
                         ? "has no such listener: its handle is stale or damaged"
                         : "has given up on our operations; its log says why";
  fail(Status::remote_error, format("Rank {}, {}, {}", rank_, peer_.identity().text(), what));
  return true;
}

void Channel::fail(Status status, std::string cause) {
  if (failed()) return;
  initiator.finish_sent();
  send_leave(wire::Leave::Reason::failed);
  their_id_ = 0;
  status_ = status;
  cause_ = std::move(cause);
  initiator.on_failed();
  // Until the rank has read that we have given up, it may go on writing to our segments.
  if (!left_) peer_.withdraw_exposed();
  peer_.request_tick();
}

Error Channel::failure() const {
  return {status_, "{}", cause_.empty() ? peer_.failure() : cause_};
}

void Channel::log_failure() {
  if (std::exchange(logged_, true)) return;
  if (cause_.empty()) return peer_.log_failure();
  log::warn("{}", cause_);
  record(EventKind::error, peer_.identity(), cause_);
}

}  // namespace weft::onesided
