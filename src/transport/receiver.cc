#include "transport/receiver.h"

#include <algorithm>

#include "transport/session.h"

namespace weft {
namespace {

// The sender may be waiting for the grants of so many receives. Later ones have time.
constexpr unsigned receives_at_hand = 2;

// Of a longer message the sender sends more only as it is confirmed.
constexpr size_t long_message = 2 << 20;

}  // namespace

Receiver::Receiver(Session& session, uint32_t id, uint32_t their_id,
                   std::shared_ptr<Mailbox> mailbox)
    : Connection(session, Side::receiver, id),
      mailbox_(std::move(mailbox)),
      early_(&resources_.memory) {
  their_id_ = their_id;
  session.control().say(wire::Opened{their_id, id});
}

Receiver::~Receiver() {
  resources_.open_requests -= open_requests_;
  for (Receive& receive : receives_) resources_.receives.free(receive);
}

Status Receiver::post(std::span<const Buffer> buffers, Request*& request) {
  // What has arrived is delivered even if the peer has since gone.
  if (failed() && (early_.empty() || !failed_remotely())) return report();
  for (const Buffer& buffer : buffers) {
    if (!check_buffer(buffer.data, buffer.size, buffer.region)) return Status::invalid_argument;
  }
  if (open_requests_ == max_receives || resources_.parts.room() < buffers.size()) {
    return Status::success;
  }
  Receive& receive = resources_.receives.make(*this);
  receives_.push_back(receive);
  receive.count = receive.unfilled = buffers.size();
  ++open_requests_;
  ++resources_.open_requests;
  request = &receive;
  for (unsigned slot = 0; slot < buffers.size(); ++slot) open(receive, slot, buffers[slot]);
  return Status::success;
}

void Receiver::open(Receive& receive, unsigned slot, const Buffer& buffer) {
  Part& part = resources_.parts.make(receive, slot);
  parts_.push_back(part);
  part.tag = buffer.tag;
  part.number = next_number_++;
  part.data = buffer.data;
  part.room = std::min(buffer.size, session_.terms().largest_message);
  part.region.set(buffer.region);
  part.deferred = session_.terms().tagged &&
                  resources_.posted_ahead + wire::max_chunks >= resources_.tuning.most_posted_ahead;
  if (!failed()) {
    await(Wait::receive);
    grant(part);
  }
  if (take_early_message(part) || failed() || session_.terms().goes_eagerly(part.room)) return;
  part.exposed = true;
  ++session_.exposed_parts;
  if (!part.deferred) session_.carrier().expect(part);
}

// Small messages need no grant, so while only they come, grants wait for company.
void Receiver::grant(const Part& part) {
  const Terms& terms = session_.terms();
  wire::Grant grant{their_id_, part.tag, part.room, resources_.parts.index_of(part), 0};
  if (part.deferred) grant.address = wire::Grant::deferred;
  wire::Keys keys;
  wire::Bytes tail;
  if (terms.is_written(part.room)) {
    grant.address = part.region->address_of(part.data);
    tail = keys_of(part, keys);
  }
  Control& control = session_.control();
  const Due due = open_requests_ > receives_at_hand ? Due::when_idle : Due::now;
  control.say(grant, tail, grants_wanted_ ? due : Due::any_time);
  control.add_credit(early_weight(std::min<size_t>(part.room, terms.eager_max)));
  if (grants_wanted_) ++resources_.news;
}

bool Receiver::on_ask(const wire::Ask& /*ask*/) {
  grants_wanted_ = true;
  session_.control().hurry();
  return true;
}

wire::Bytes Receiver::keys_of(const Part& part, wire::Keys& keys) const {
  size_t count = 0;
  for (const Rail& rail : resources_.rails) keys[count++] = part.region->key(rail);
  return std::as_bytes(std::span(keys).first(count));
}

void Receiver::rekey() {
  if (failed()) return;
  for (const Part& part : parts_) {
    if (!session_.terms().is_written(part.room)) continue;
    wire::Keys keys;
    session_.control().say(wire::Rekey{their_id_, part.number}, keys_of(part, keys));
  }
}

bool Receiver::take_early_message(Part& part) {
  const auto found = std::ranges::find(early_, part.tag, &EarlyMessage::tag);
  if (found == early_.end()) return false;
  const EarlyMessage message = std::move(*found);
  early_.erase(found);
  if (!failed()) session_.early_held -= early_weight(message.bytes.size());
  copy_into(part, message.bytes);
  return true;
}

bool Receiver::on_eager(const wire::Eager& eager, wire::Bytes message) {
  if (!session_.terms().goes_eagerly(message.size())) return false;
  if (eager.wants_grants != 0 && !grants_wanted_) session_.control().hurry();
  grants_wanted_ = eager.wants_grants != 0;
  session_.count_eager(&Counters::bytes_received, message.size());
  Part* part = parts_.find([&](const Part& open) {
    return open.tag == eager.tag && static_cast<int32_t>(open.number - eager.number) >= 0;
  });
  if (part != nullptr) {
    copy_into(*part, message);
    return true;
  }
  session_.early_held += early_weight(message.size());
  early_.push_back({eager.tag, {message.begin(), message.end(), &resources_.memory}});
  // The sender's own count forgets a connection as soon as it is closed.
  return session_.early_held <= 2 * early_budget;
}

void Receiver::copy_into(Part& part, wire::Bytes message) {
  if (message.size() > part.room) return refuse_oversized(message.size(), part.room);
  if (!message.empty()) std::memcpy(part.data, message.data(), message.size());
  part.size = message.size();
  finish(part);
}

bool Receiver::on_notice(const wire::Notice& /*notice*/, wire::Bytes bytes) {
  return mailbox_ && mailbox_->put(*this, bytes);
}

bool Receiver::on_size(const wire::Size& size) {
  Part* part = parts_.find([&](const Part& open) { return open.number == size.number; });
  if (part == nullptr || part->sized || size.size > part->room) return false;
  if (part->deferred) {
    session_.carrier().expect(*part);
    return true;
  }
  part->size = size.size;
  part->sized = true;
  finish_if_whole(*part);
  return true;
}

bool Receiver::on_written(Part& part, const wire::Stamp& stamp) {
  Link* link = session_.links().at(stamp.link);
  if (link == nullptr || !part.exposed || session_.terms().tagged || part.landed[stamp.index]) {
    return false;
  }
  if (stamp.last) part.chunk_count = stamp.index + 1;
  const bool wide = session_.terms().wide_stamps;
  if (wide && stamp.size > part.room) return false;
  if (wide || stamp.fills) {
    part.size = wide ? stamp.size : part.room;
    part.sized = true;
  }
  land(part, stamp.index, *link);
  return true;
}

void Receiver::on_chunk_posted(const Chunk& chunk) {
  if (failed()) return;
  const Part& part = *chunk.part;
  session_.control().say(wire::Posted{chunk.key, their_id_, part.number, chunk.offset,
                                      static_cast<uint32_t>(chunk.size), chunk.epoch,
                                      static_cast<uint16_t>(chunk.link->index()), chunk.index,
                                      static_cast<uint8_t>(part.chunk_count)});
}

void Receiver::on_chunk_filled(Chunk& chunk, uint32_t length) {
  Part& part = *chunk.part;
  Link& link = *chunk.link;
  const unsigned index = chunk.index;
  part.size += std::min<size_t>(length, chunk.size);
  session_.dispatcher().release(chunk, true);
  resources_.chunks.free(chunk);
  land(part, index, link);
}

void Receiver::on_chunk_lost(Chunk& chunk) {
  session_.dispatcher().release(chunk, false);
  if (failed()) return resources_.chunks.free(chunk);
  session_.dispatcher().place(chunk);
}

void Receiver::land(Part& part, unsigned index, Link& link) {
  link.on_chunk_landed();
  rails_used_ |= 1U << link.lane().rail();
  part.landed[index] = true;
  ++part.landed_by_rail[link.lane().rail()];
  ++part.landed_count;
  if (failed()) return;
  session_.control().say(wire::Landed{their_id_, part.number, index}, {},
                         part.room > long_message ? Due::now : Due::when_idle);
  owe();
  finish_if_whole(part);
}

void Receiver::finish_if_whole(Part& part) {
  if (!part.sized || part.chunk_count == 0 || part.landed_count != part.chunk_count) return;
  // A stamp has no room for a length, but the chunks of a message are alike in theirs.
  size_t rail = 0;
  for (Rail& each : resources_.rails) {
    each.counters.bytes_received +=
        uint64_t{part.size} * part.landed_by_rail[rail++] / part.chunk_count;
  }
  finish(part);

  // NCCL keeps four or more sends in flight, so it misses neither of two until it has no others.
  Control& control = session_.control();
  const uint64_t previous = std::exchange(confirmed_until_, owed_until());
  if (parts_.empty() || control.outbox().sent() < previous) control.hurry();
}

void Receiver::finish(Part& part) {
  part.receive.sizes[part.slot] = static_cast<int>(part.size);
  if (--part.receive.unfilled == 0) ++resources_.news;
  stop_awaiting(Wait::receive);
  free(part);
}

void Receiver::free(Part& part) {
  if (part.exposed) --session_.exposed_parts;
  if (session_.terms().tagged && !part.deferred) resources_.posted_ahead -= part.chunk_count;
  resources_.parts.free(part);
}

void Receiver::retire(Receive& receive) {
  --open_requests_;
  --resources_.open_requests;
  resources_.receives.free(receive);
}

void Receiver::on_failed() {
  for (const EarlyMessage& message : early_)
    session_.early_held -= early_weight(message.bytes.size());
  for (Part& part : parts_) {
    for (Chunk& chunk : part.chunks) {
      if (chunk.link == nullptr) resources_.chunks.free(chunk);
    }
  }
}

bool Receiver::uses(const Region& region) const {
  return parts_.find([&](const Part& part) { return part.region.get() == &region; }) != nullptr;
}

bool Receiver::revoke() {
  if (parts_.find([](const Part& part) { return part.exposed; }) == nullptr) return false;
  for (Link& link : session_.links()) {
    if (link.exposed()) link.withdraw();
  }
  return true;
}

void Receiver::drop_transfers() {
  for (Part& part : parts_) free(part);
}

}  // namespace weft
