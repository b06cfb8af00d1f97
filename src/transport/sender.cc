#include "transport/sender.h"

#include "base/log.h"
#include "transport/session.h"

namespace weft {
namespace {

// After so many small messages in a row, the next is expected to be small too. Being wrong costs
// one round trip; being right halves the frames.
constexpr unsigned long_run = 4;

auto has_tag(int tag) {
  return [tag](const Send& send) { return send.tag == tag; };
}

bool read_keys(wire::Keys& keys, wire::Bytes bytes, unsigned rails) {
  if (bytes.size() != rails * sizeof keys[0]) return false;
  std::memcpy(keys.data(), bytes.data(), bytes.size());
  return true;
}

}  // namespace

Sender::Sender(Session& session, uint32_t id, uint64_t listener)
    : Connection(session, Side::sender, id) {
  session.control().say(wire::Open{listener, id});
  await(Wait::connect);
}

Sender::~Sender() {
  resources_.open_requests -= open_requests_;
  for (List<Send>* list : {&grants_, &messages_, &matched_}) {
    for (Send& send : *list) resources_.sends.free(send);
  }
}

bool Sender::on_opened(const wire::Opened& opened) {
  if (connected_ || opened.receiver == 0) return false;
  connected_ = true;
  their_id_ = opened.receiver;
  stop_awaiting(Wait::connect);
  return true;
}

Status Sender::post(std::byte* data, size_t size, int tag, Region* region, Request*& request) {
  if (failed()) return report();
  if (size > session_.terms().largest_message) {
    log::warn("A message of {} bytes is larger than the {} that this device can send", size,
              session_.terms().largest_message);
    return Status::invalid_argument;
  }
  if (!check_buffer(data, size, region)) return Status::invalid_argument;
  if (open_requests_ == max_sends) return Status::success;

  Send* send = grants_.find(has_tag(tag));
  if (send == nullptr) {
    send = &resources_.sends.make(*this);
  } else if (size > send->room) {
    refuse_oversized(size, send->room);
    return report();
  }
  send->tag = tag;
  send->has_message = true;
  send->data = data;
  send->size = size;
  send->region.set(region);
  ++open_requests_;
  ++resources_.open_requests;
  await(Wait::send);
  request = send;

  if (send->has_grant) {
    --idle_grants_;
    start(*send);
  } else if (may_go_early(*send)) {
    messages_.push_back(*send);
    session_.early_sent += early_weight(size);
    send_eagerly(*send, next_number_);
  } else {
    messages_.push_back(*send);
    ++held_messages_;
    want_grants();
  }
  return Status::success;
}

void Sender::notify(wire::Bytes notice, bool awaits_reply) {
  if (failed()) return;
  session_.control().say(wire::Notice{their_id_}, notice);
  owe();
  if (awaits_reply) await(Wait::send);
}

bool Sender::may_go_early(const Send& send) const {
  if (!session_.terms().goes_eagerly(send.size)) return false;
  if (session_.early_sent + early_weight(send.size) > early_budget) return false;
  // It must not overtake a message with the same tag.
  return held_messages_ == 0 || messages_.find([&](const Send& other) {
    return other.tag == send.tag && !other.finished;
  }) == nullptr;
}

bool Sender::on_grant(const wire::Grant& grant, wire::Bytes keys) {
  const Terms& terms = session_.terms();
  const uint32_t number = next_number_++;
  Send* send = messages_.find(has_tag(grant.tag));
  if (send != nullptr && send->finished) {
    session_.early_sent -= early_weight(send->size);
    send->has_grant = true;
    matched_.push_back(*send);
    if (send->reported) resources_.sends.free(*send);
    return true;
  }
  if (send == nullptr) {
    if (++idle_grants_ > max_sends) return false;
    send = &resources_.sends.make(*this);
    grants_.push_back(*send);
  }
  if (grant.ticket >= wire::max_tickets || grant.room > terms.largest_message) return false;
  if (terms.is_written(grant.room) && !read_keys(send->keys, keys, terms.their_rails)) return false;
  send->tag = grant.tag;
  send->has_grant = true;
  send->number = number;
  send->room = grant.room;
  send->ticket = grant.ticket;
  send->address = grant.address;
  if (!send->has_message) return true;

  --held_messages_;
  if (send->size > send->room) {
    refuse_oversized(send->size, send->room);
  } else {
    start(*send);
  }
  return true;
}

void Sender::want_grants() {
  small_run_ = 0;
  if (!std::exchange(grants_wanted_, true)) session_.control().say(wire::Ask{their_id_});
}

void Sender::start(Send& send) {
  matched_.push_back(send);
  const Terms& terms = session_.terms();
  const bool for_worker = send.region.get() != nullptr && terms.is_written(send.room) &&
                          session_.dispatcher().is_worth_a_worker(send.size);
  if (terms.goes_eagerly(send.size) && !for_worker) return send_eagerly(send, send.number);
  want_grants();
  session_.carrier().begin(send);
}

void Sender::send_eagerly(Send& send, uint32_t number) {
  // With a grant at hand, a worker could have taken it.
  const bool missed_grant = session_.dispatcher().is_worth_a_worker(send.size);
  small_run_ = missed_grant ? 0 : std::min(small_run_ + 1, long_run);
  grants_wanted_ = held_messages_ > 0 || small_run_ < long_run;
  session_.control().say(wire::Eager{their_id_, number, send.tag, grants_wanted_},
                         {send.data, send.size});
  owe();
  ++resources_.news;
  send.leaves_at = session_.small_sends_until = owed_until();
  session_.count_eager(&Counters::bytes_sent, send.size);
  finish(send);
}

void Sender::announce_size(Send& send) {
  session_.control().say(wire::Size{their_id_, send.number, send.size});
  owe();

  send.leaves_at = owed_until();
}

Send* Sender::granted(uint32_t number) const {
  const auto is_it = [&](const Send& send) { return !send.finished && send.number == number; };
  Send* send = matched_.find(is_it);
  return send != nullptr ? send : grants_.find(is_it);
}

bool Sender::on_rekey(const wire::Rekey& rekey, wire::Bytes keys) {
  Send* send = granted(rekey.number);
  return send == nullptr || read_keys(send->keys, keys, session_.terms().their_rails);
}

Chunk& Sender::add_chunk(Send& send, size_t index, size_t offset, size_t size) {
  Chunk& chunk = resources_.chunks.make();
  send.chunks.push_back(chunk);
  chunk.send = &send;
  chunk.index = index;
  chunk.offset = offset;
  chunk.size = size;
  return chunk;
}

bool Sender::on_posted(const wire::Posted& posted) {
  Send* send = granted(posted.number);
  Link* link = session_.links().at(posted.link);
  if (!session_.terms().tagged || send == nullptr || link == nullptr ||
      posted.index >= posted.count || posted.size > session_.terms().largest_transfer ||
      uint64_t{posted.offset} + posted.size > send->room) {
    return false;
  }
  // The receiver posts again what it lost with a link, perhaps before the message is here.
  if (!send->has_message) {
    for (Chunk& old : send->chunks) {
      if (old.index == posted.index) resources_.chunks.free(old);
    }
  }
  send->chunk_count = posted.count;
  Chunk& chunk = add_chunk(*send, posted.index, posted.offset, posted.size);
  chunk.kind = Op::Kind::tagged_send;
  chunk.key = posted.tag;
  chunk.link = link;
  chunk.epoch = posted.epoch;
  if (send->has_message) answer(chunk);
  return true;
}

void Sender::answer(Chunk& chunk) {
  if (!chunk.link->up() || chunk.link->epoch() != chunk.epoch) return resources_.chunks.free(chunk);
  const uint32_t size = chunk.send->size;
  chunk.size = std::min<size_t>(chunk.size, size - std::min(size, chunk.offset));
  transmit(chunk);
}

void Sender::transmit(Chunk& chunk) {
  chunk.link->unconfirmed.push_back(chunk);
  chunk.link->submit(chunk, chunk.send->data, chunk.send->region.get());
}

bool Sender::on_landed(const wire::Landed& landed) {
  Send* send = granted(landed.number);
  if (send == nullptr || !send->has_message) return false;
  Chunk* chunk = send->chunks.find([&](const Chunk& candidate) {
    return candidate.index == landed.index && candidate.link != nullptr && !candidate.concluded;
  });
  if (chunk == nullptr) return false;

  Link& link = *chunk->link;
  link.progress_at = link.path().heard_at = session_.delivered_at = session_.now();
  link.path().rail.counters.bytes_sent += chunk->size;
  ++send->confirmed;
  conclude(*chunk, true);
  session_.dispatcher().resume();
  return true;
}

void Sender::on_chunk_lost(Chunk& chunk) {
  if (!failed()) session_.carrier().on_lost(chunk);
  conclude(chunk, false);
}

void Sender::conclude(Chunk& chunk, bool arrived) {
  session_.dispatcher().release(chunk, arrived);
  chunk.concluded = true;
  free_if_over(chunk);
}

// A failed write may have arrived all the same. Only the receiver can say, and it will.
void Sender::on_chunk_ended(Chunk& chunk) {
  chunk.busy = false;
  free_if_over(chunk);
}

void Sender::free_if_over(Chunk& chunk) {
  if (chunk.busy || !chunk.concluded) return;
  Send& send = *chunk.send;
  resources_.chunks.free(chunk);
  if (send.confirmed == send.chunk_count && send.chunks.empty()) finish(send);
}

void Sender::finish(Send& send) {
  send.finished = true;
  send.region.set(nullptr);
  stop_awaiting(Wait::send);
}

bool Sender::done(const Send& send) const {
  return send.finished && session_.control().outbox().sent() >= send.leaves_at;
}

void Sender::retire(Send& send) {
  --open_requests_;
  --resources_.open_requests;
  send.reported = true;
  if (send.has_grant) resources_.sends.free(send);
}

void Sender::on_failed() {
  for (Send& send : messages_) {
    if (send.finished) session_.early_sent -= early_weight(send.size);
  }
  for (const List<Send>* list : {&grants_, &matched_}) {
    for (Send& send : *list) {
      for (Chunk& chunk : send.chunks) {
        if (!chunk.concluded) conclude(chunk, false);
      }
    }
  }
  session_.dispatcher().resume();
}

bool Sender::uses(const Region& region) const {
  const auto in_region = [&](const Send& send) { return send.region.get() == &region; };
  return messages_.find(in_region) != nullptr || matched_.find(in_region) != nullptr;
}

// Only the chunks that a lane still has are left by now.
bool Sender::revoke() {
  bool any = false;
  for (Send& send : matched_) {
    for (Chunk& chunk : send.chunks) {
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
