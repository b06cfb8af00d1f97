#include "message/sender.h"

#include "base/log.h"

namespace weft {
namespace {

// After so many small messages in a row, the next is expected to be small too. Being wrong costs
// one round trip; being right halves the frames.
constexpr unsigned long_run = 4;

auto has_tag(int tag) {
  return [tag](const Send& send) { return send.tag == tag; };
}

[[gnu::cold]] Status refuse_length(size_t size, size_t largest) {
  log::warn("A message of {} bytes is larger than the {} that this device can send", size, largest);
  return Status::invalid_argument;
}

}  // namespace

Sender::Sender(Common& common, uint32_t id, uint64_t listener)
    : Connection(common, Side::sender, id), tuning_(peer_.tuning()) {
  stream_.append(wire::Open{listener, id});
  await(Wait::connect);
}

Sender::~Sender() {
  for (List<Send>* list : {&grants_, &messages_, &matched_}) {
    for (Send& send : *list) pools_.sends.free(send);
  }
}

bool Sender::on_opened(const wire::Opened& opened, const SendCarrier& carrier) {
  if (connected() || opened.receiver == 0) return false;
  carrier_ = &carrier;
  their_id_ = opened.receiver;
  stop_awaiting(Wait::connect);
  return true;
}

// ---- Matching

Status Sender::post(const Buffer& message, Request*& request) {
  if (grants_.empty()) stream_.read_ring();
  if (failed()) return report();
  if (message.size > agreement_.largest_message) {
    return refuse_length(message.size, agreement_.largest_message);
  }
  if (!check_buffer(message)) return Status::invalid_argument;
  if (open_requests_ == max_sends) return Status::success;

  Send* send = grants_.find(has_tag(message.tag));
  if (send == nullptr) {
    send = &pools_.sends.make(*this);
    send->tag = message.tag;
  } else if (message.size > send->room) {
    refuse_oversized(message.size, send->room);
    return report();
  }
  send->has_message = true;
  send->data = message.data;
  send->size = message.size;
  send->region.set(message.region);
  send->timed_from = peer_.start_timing();
  count_opened();
  await(Wait::send);
  request = send;

  if (send->has_grant) {
    --idle_grants_;
    start(*send);
  } else if (may_go_early(*send)) {
    messages_.push_back(*send);
    common_.sent_early.take(send->size);
    count_small(send->size);
    send_eagerly(*send, next_number_);
  } else {
    hold(*send);
  }
  return Status::success;
}

bool Sender::may_go_early(const Send& send) const {
  if (!agreement_.fits_early(send.size) || !common_.sent_early.allows(send.size)) return false;
  if (send.size > 0 && send.region.on_gpu()) return false;  // where the CPU cannot read it
  // It must not overtake a message with the same tag.
  return awaited(Wait::grant) == 0 || messages_.find([&](const Send& other) {
    return other.tag == send.tag && !other.finished;
  }) == nullptr;
}

void Sender::hold(Send& send) {
  messages_.push_back(send);
  await(Wait::grant);
  stream_.await_ring();
  small_run_ = 0;
  ask_for_grants();
}

bool Sender::on_grant(const wire::Grant& grant, wire::Bytes tail) {
  if (!connected()) return false;
  const uint32_t number = next_number_++;
  Send* send = messages_.find(has_tag(grant.tag));
  if (send != nullptr && send->finished) {
    common_.sent_early.give_back(send->size);
    send->has_grant = true;
    matched_.push_back(*send);
    if (send->reported) pools_.sends.free(*send);
    return true;
  }
  if (send == nullptr) {
    if (++idle_grants_ > max_sends) return false;
    send = &pools_.sends.make(*this);
    grants_.push_back(*send);
    send->tag = grant.tag;
  }
  if (grant.ticket >= wire::max_tickets || grant.room > agreement_.largest_message) return false;
  send->number = number;
  send->room = grant.room;
  send->ticket = grant.ticket;
  send->address = grant.address;
  if (!carrier_->read_grant(*this, *send, tail)) return false;
  send->has_grant = true;
  if (!send->has_message) return true;

  stop_awaiting(Wait::grant);
  stream_.stop_awaiting_ring();
  if (send->size > send->room) {
    refuse_oversized(send->size, send->room);
  } else {
    start(*send);
  }
  return true;
}

void Sender::ask_for_grants() {
  if (!std::exchange(grants_wanted_, true)) stream_.append(wire::Ask{their_id_});
}

// A message that would have gone in chunks, given a grant, ends a run.
void Sender::count_small(size_t size) {
  const bool wants_grant = !agreement_.fits_stream(size) || is_worth_a_worker(size);
  small_run_ = wants_grant ? 0 : std::min(small_run_ + 1, long_run);
}

void Sender::start(Send& send) {
  matched_.push_back(send);
  if (!agreement_.fits_stream(send.size)) {
    small_run_ = 0;
  } else {
    count_small(send.size);
    if (send.region.get() == nullptr ||
        !carrier_->prefers_chunks(*this, send, small_run_ == long_run)) {
      for (MessageChunk& chunk : send.chunks) pools_.chunks.free(chunk);
      return send_eagerly(send, send.number);
    }
  }
  ask_for_grants();
  carrier_->begin(*this, send);
}

void Sender::send_eagerly(Send& send, uint32_t number) {
  grants_wanted_ = awaited(Wait::grant) > 0 || small_run_ < long_run;
  stream_.append(wire::Eager{their_id_, number, send.tag, grants_wanted_}, {send.data, send.size});
  send.leaves_at = mark_must_deliver();
  peer_.await_sending(send.leaves_at);
  peer_.batching().note_news();
  peer_.stream_rail().count_sent(send.size);
  finish(send);
}

void Sender::announce_size(Send& send) {
  stream_.append(wire::Size{their_id_, send.number, send.size});
  send.leaves_at = mark_must_deliver();
}

// Null if its message has gone in the stream, or has been delivered.
Send* Sender::granted(uint32_t number) const {
  const auto is_it = [&](const Send& send) { return !send.finished && send.number == number; };
  Send* send = matched_.find(is_it);
  return send != nullptr ? send : grants_.find(is_it);
}

bool Sender::on_rekey(const wire::Rekey& rekey, wire::Bytes keys) {
  Send* send = granted(rekey.number);
  return send == nullptr || carrier_->on_new_keys(*send, keys);
}

bool Sender::on_posted(const wire::Posted& posted, wire::Bytes /*tail*/) {
  Send* send = granted(posted.number);
  return send == nullptr || carrier_->on_posted(*this, *send, posted.posting);
}

// ---- Confirmation

bool Sender::on_landed(const wire::Landed& landed, wire::Bytes /*tail*/) {
  if (Send* send = granted(landed.number)) confirm(*send, landed.chunks);
  return true;
}

bool Sender::on_filled(const wire::Filled& filled, wire::Bytes /*tail*/) {
  for (Send& send : matched_) {
    if (!send.finished && filled.number - send.number - 1 < filled.count) {
      confirm(send, wire::ChunkSet().set());
    }
  }
  return true;
}

void Sender::confirm(Send& send, const wire::ChunkSet& chunks) {
  for (MessageChunk& chunk : send.chunks) {
    if (chunk.under_way() && chunks[chunk.index]) confirm(chunk);
  }
  peer_.resume_placing();
}

void Sender::confirm(MessageChunk& chunk) {
  ++chunk.send->confirmed;
  Peer::conclude(chunk, true);
}

// An operation that failed may have arrived all the same. Only the receiver can say, and it will.
[[gnu::flatten]] void Sender::on_event(Chunk& chunk, const Event& event) {
  if (event.type != Event::Type::done || !agreement_.proves_delivery(chunk.size)) return;
  confirm(static_cast<MessageChunk&>(chunk));
  peer_.resume_placing();
}

void Sender::on_over(Chunk& base, bool arrived) {
  auto& chunk = static_cast<MessageChunk&>(base);
  if (!arrived && !failed() && carrier_->repeats_chunks()) return peer_.place(chunk);
  Send& send = *chunk.send;
  pools_.chunks.free(chunk);
  if (send.confirmed == 0 || send.confirmed != send.chunk_count || !send.chunks.empty()) return;
  ++delivered_in_chunks_;
  finish(send);
}

void Sender::finish(Send& send) {
  send.finished = true;
  send.region.set(nullptr);
  stop_awaiting(Wait::send);
  peer_.count_sent(send.size);
  if (send.timed_from != Time{}) peer_.stop_timing(send.timed_from);
}

// ---- Failure

void Sender::on_failed() {
  stream_.stop_awaiting_ring(awaited(Wait::grant));
  for (Send& send : messages_) {
    if (send.finished) common_.sent_early.give_back(send.size);
  }
  for (const List<Send>* list : {&grants_, &messages_, &matched_}) {
    for (Send& send : *list) {
      for (MessageChunk& chunk : send.chunks) Peer::conclude(chunk, false);
    }
  }
  peer_.request_tick();  // for the chunks that were queued behind ours
}

bool Sender::uses(const Region& region) const {
  const auto in_region = [&](const Send& send) { return send.region.get() == &region; };
  return messages_.find(in_region) != nullptr || matched_.find(in_region) != nullptr;
}

// Only the chunks that a lane still has are left by now.
bool Sender::revoke() {
  bool any = false;
  for (Send& send : matched_) {
    for (MessageChunk& chunk : send.chunks) {
      chunk.link->withdraw();
      any = true;
    }
  }
  return any;
}

void Sender::drop_transfers() {
  for (const List<Send>* list : {&messages_, &matched_}) {
    for (Send& send : *list) send.region.set(nullptr);
  }
}

}  // namespace weft
