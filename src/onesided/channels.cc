#include "onesided/channels.h"

namespace weft::onesided {
namespace {

constexpr size_t most_applicants = 1 << 20;

}  // namespace

Channel& Channels::open(Channel::Common& group, uint32_t rank, uint64_t listener,
                        uint32_t our_rank) {
  while (++last_id_ == 0 || channels_.contains(last_id_)) {
  }
  Channel& channel =
      *(channels_[last_id_] = std::make_unique<Channel>(group, peer_, rank, last_id_));
  peer_.stream().append(wire::Join{listener, our_rank, last_id_});
  if (peer_.failed()) channel.fail(Status::remote_error, "");
  return channel;
}

// Records for a channel that has ended are dropped: they crossed the news of that.
template <class Body>
bool Channels::deliver(wire::Bytes body, bool (Channel::*handler)(const Body&, wire::Bytes)) {
  return wire::parse<Body>(body, [&](const Body& record, wire::Bytes tail) {
    const auto found = channels_.find(record.channel);
    return found == channels_.end() || found->second->failed() ||
           (*found->second.*handler)(record, tail);
  });
}

bool Channels::on_record(const wire::Record& record) {
  const wire::Bytes body = record.body;
  switch (record.type) {
    case wire::Type::put: return deliver(body, &Channel::on_put);
    case wire::Type::get: return deliver(body, &Channel::on_get);
    case wire::Type::consumed: return deliver(body, &Channel::on_consumed);
    case wire::Type::segment: return deliver(body, &Channel::on_segment);
    case wire::Type::withdraw: return deliver(body, &Channel::on_withdraw);
    case wire::Type::release: return deliver(body, &Channel::on_release);
    case wire::Type::leave:
      peer_.stream().acknowledge_soon();  // the rank may be waiting for that
      return deliver(body, &Channel::on_leave);
    case wire::Type::join:
      return wire::parse<wire::Join>(body, [&](const auto& join, auto) { return on_join(join); });
    default: return false;
  }
}

bool Channels::on_join(const wire::Join& join) {
  const auto found = listeners_.find(join.listener);
  if (found == listeners_.end() || found->second.size() == most_applicants) {
    peer_.stream().append(wire::Leave{join.reply_channel, wire::Leave::Reason::no_listener});
  } else {
    found->second.push_back({peer_.token(), join});
  }
  return join.reply_channel != 0;
}

void Channels::resend_keys() {
  for (const auto& [id, channel] : channels_) channel->resend_keys();
}

// NCCL ignores the results of one-sided calls, so the log cannot wait until one fails.
void Channels::on_peer_failed(Status status) {
  for (const auto& [id, channel] : channels_) {
    if (channel->failed()) continue;
    channel->fail(status, "");
    if (channel->joined() && peer_.was_lost()) channel->log_failure();
  }
}

}  // namespace weft::onesided
