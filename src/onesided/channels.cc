#include "onesided/channels.h"

namespace weft::onesided {
namespace {

constexpr size_t most_applicants = 1 << 20;

}  // namespace

Channel& Channels::open(GroupState& group, uint32_t rank, uint64_t listener, uint32_t our_rank) {
  while (++last_id_ == 0 || channels_.contains(last_id_)) {
  }
  Channel& channel =
      *(channels_[last_id_] = std::make_unique<Channel>(group, peer_, rank, last_id_));
  peer_.stream().append(wire::Join{listener, our_rank, last_id_});
  if (peer_.failed()) channel.fail(Status::remote_error, "");
  return channel;
}

// Null for a channel that has ended. Its records have crossed the news of that, and are dropped.
Channel* Channels::find(uint32_t id) const {
  const auto found = channels_.find(id);
  return found == channels_.end() || found->second->failed() ? nullptr : found->second.get();
}

bool Channels::on_record(const wire::Record& record) {
  if (record.type == wire::Type::join) return wire::deliver(record.body, *this, &Channels::on_join);
  if (record.type == wire::Type::puts) return wire::deliver(record.body, *this, &Channels::on_puts);
  // The rank may be waiting for that.
  if (record.type == wire::Type::leave) peer_.stream().acknowledge_soon();
  // Every other record begins with its channel.
  return wire::parse<uint32_t>(record.body, [&](uint32_t id, wire::Bytes) {
    Channel* channel = find(id);
    return channel == nullptr || channel->on_record(record);
  });
}

bool Channels::on_puts(const wire::Puts& puts, wire::Bytes /*tail*/) {
  ParcelClaim parcel = Parcels::of(peer_).receiver.claim(puts.parcel);
  Channel* channel = find(puts.channel);
  if (parcel && channel != nullptr) channel->on_puts(std::move(parcel));
  return true;
}

bool Channels::on_join(const wire::Join& join, wire::Bytes /*tail*/) {
  const auto found = listeners_.find(join.listener);
  if (found == listeners_.end() || found->second.size() == most_applicants) {
    peer_.stream().append(wire::Leave{join.reply_channel, wire::Leave::Reason::no_listener});
  } else {
    found->second.push_back({peer_.token(), join});
  }
  return join.reply_channel != 0;
}

void Channels::resend_keys() {
  for (const auto& [id, channel] : channels_) channel->directory.resend_keys();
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
