#include "message/receiver.h"

#include <algorithm>

namespace weft {
namespace {

// Grants go at once while at most so many requests are open. With more, the sender has other work.
constexpr unsigned receives_at_hand = 2;

// Of a longer message the sender sends more only as it is confirmed.
constexpr size_t long_message = 2 << 20;

}  // namespace

Receiver::Receiver(Peer& peer, Pools& pools, uint32_t id, Account& account, uint32_t their_id,
                   const ReceiveCarrier& carrier)
    : Connection(peer, pools, Side::receiver, id),
      carrier_(carrier),
      account_(account),
      early_(&peer.memory()),
      assemblies_(&peer.memory()) {
  their_id_ = their_id;
  parcels_.receiver.offer_credit();
  stream_.append(wire::Opened{their_id, id});
}

Receiver::~Receiver() {
  for (Copy& copy : copies_) pools_.copies.free(copy);
  for (Receive& receive : receives_) pools_.receives.free(receive);
  for (Flush& flush : flushes_) pools_.flushes.free(flush);
}

// ---- Posting

Status Receiver::post(std::span<const Buffer> buffers, Request*& request) {
  // What has arrived is delivered even if the peer has since gone.
  if (failed() && (early_.empty() || !failed_remotely())) return report();
  for (const Buffer& buffer : buffers) {
    if (!check_buffer(buffer)) return Status::invalid_argument;
  }
  if (open_requests_ >= max_receives + open_flushes_ || pools_.buffers.room() < buffers.size()) {
    return Status::success;
  }
  Receive& receive = pools_.receives.make(*this, buffers.size());
  receives_.push_back(receive);
  count_opened();
  request = &receive;
  for (unsigned slot = 0; slot < buffers.size(); ++slot) open(receive, slot, buffers[slot]);
  return Status::success;
}

void Receiver::open(Receive& receive, unsigned slot, const Buffer& wish) {
  ReceiveBuffer& buffer = pools_.buffers.make(receive, slot);
  buffers_.push_back(buffer);
  buffer.tag = wish.tag;
  buffer.number = next_number_++;
  buffer.data = wish.data;
  buffer.room = std::min(wish.size, agreement_.largest_message);
  buffer.region.set(wish.region);
  const auto early = std::ranges::find(early_, wish.tag, &EarlyMessage::tag);
  if (!failed()) {
    await(Wait::receive);
    grant(buffer,
          early == early_.end() && !agreement_.fits_stream(buffer.room) && !agreement_.sealed);
  }
  if (early == early_.end()) return;
  EarlyMessage message = std::move(*early);
  early_.erase(early);
  if (message.assembly != nullptr) {
    match(*message.assembly, buffer);
    return assemble(*message.assembly);
  }
  if (!failed()) account_.held.give_back(message.bytes.size());
  copy_into(buffer, message.bytes);
}

void Receiver::grant(ReceiveBuffer& buffer, bool expose) {
  wire::Grant grant{their_id_, buffer.tag, buffer.room};
  ReceiveCarrier::Tail space;
  buffer.exposed = expose;
  const wire::Bytes tail = expose ? carrier_.expose(*this, buffer, grant, space) : wire::Bytes{};
  if (grants_wanted_) {
    stream_.append_expected(grant, tail,
                            open_requests_ > receives_at_hand ? Due::when_idle : Due::now);
    peer_.batching().note_news();
  } else {
    // Small messages need no grant, so these can wait; but not until the sender's budget runs out.
    stream_.append(grant, tail, Due::any_time);
    account_.in_grants += EarlyBudget::weight(last_eager_size_);
    if (account_.in_grants >= EarlyBudget::limit(agreement_, parcels_.receiver.credit()) / 4) {
      account_.in_grants = 0;
      stream_.send_soon();
    }
  }
  buffer.granted_until = stream_.outbox().end();
  if (!buffer.chunks.empty()) carrier_.on_granted(*this, buffer);
}

void Receiver::want_grants() {
  if (std::exchange(grants_wanted_, true)) return;
  for (ReceiveBuffer& buffer : buffers_) {
    if (buffer.exposed && !buffer.has_eager) carrier_.on_grants_wanted(*this, buffer);
  }
  stream_.send_soon();
}

bool Receiver::on_ask(const wire::Ask& /*ask*/, wire::Bytes /*tail*/) {
  want_grants();
  return true;
}

void Receiver::resend_keys() {
  if (failed()) return;
  for (ReceiveBuffer& buffer : buffers_) {
    if (buffer.exposed) carrier_.resend_keys(*this, buffer);
  }
}

// ---- Messages in the stream and in parcels

ReceiveBuffer* Receiver::buffer_for(int tag, uint32_t number) const {
  return buffers_.find([&](const ReceiveBuffer& open) {
    return open.tag == tag && !open.has_eager && open.assembly == nullptr &&
           !wire::comes_before(open.number, number);
  });
}

bool Receiver::on_eager(const wire::Eager& eager, wire::Bytes message) {
  if (!agreement_.fits_early(message.size())) return false;
  peer_.stream_rail().count_received(message.size());
  last_eager_size_ = message.size();
  if (ReceiveBuffer* buffer = buffer_for(eager.tag, eager.number)) {
    copy_into(*buffer, message);
  } else {
    account_.held.take(message.size());
    early_.push_back({eager.tag, {message.begin(), message.end(), &peer_.memory()}});
  }
  if (eager.wants_grants == 0) {
    grants_wanted_ = false;
  } else if (!failed()) {
    want_grants();
  }
  // The sender's own count forgets a connection as soon as it is closed.
  if (account_.held.used() > 2 * EarlyBudget::largest) peer_.fail_for_overrun();
  return true;
}

bool Receiver::on_piece(const wire::Piece& piece, ParcelClaim parcel, wire::Bytes tail) {
  want_grants();
  const auto known = std::ranges::find(assemblies_, piece.message, &Assembly::message);
  if (known == assemblies_.end() && piece.message != next_message_++) return false;
  Assembly& assembly = known != assemblies_.end() ? *known : begin_assembly(piece);
  if (failed()) return true;
  const uint32_t offset = assembly.announced;
  if (piece.length == 0 || piece.length > assembly.size - offset) return false;
  if (parcel) {
    parcel->tell(*this, &assembly);
    assembly.pieces.push_back({std::move(parcel), offset, piece.length});
  } else {
    if (assembly.buffer == nullptr || tail.size() != piece.length) return false;
    std::memcpy(assembly.buffer->data + offset, tail.data(), tail.size());
    peer_.stream_rail().count_received(tail.size());
  }
  assembly.announced += piece.length;
  assemble(assembly);
  return true;
}

Assembly& Receiver::begin_assembly(const wire::Piece& first) {
  Assembly& assembly = assemblies_.emplace_back(
      Assembly{first.message, first.size, std::pmr::vector<Assembly::Piece>(&peer_.memory())});
  if (ReceiveBuffer* buffer = buffer_for(first.tag, first.number)) {
    match(assembly, *buffer);
  } else {
    early_.push_back({first.tag, std::pmr::vector<std::byte>(&peer_.memory()), &assembly});
  }
  return assembly;
}

void Receiver::match(Assembly& assembly, ReceiveBuffer& buffer) {
  if (assembly.size > buffer.room) return refuse_oversized(assembly.size, buffer.room);
  assembly.buffer = &buffer;
  buffer.assembly = &assembly;
}

void Receiver::on_parcel_chunk(IncomingParcel& parcel) {
  assemble(*static_cast<Assembly*>(parcel.transfer()));
}

[[gnu::noinline]] void Receiver::assemble(Assembly& assembly) {
  ReceiveBuffer* buffer = assembly.buffer;
  if (buffer == nullptr) return;
  std::erase_if(assembly.pieces, [&](const Assembly::Piece& piece) {
    return piece.parcel->unpack_to({buffer->data + piece.offset, piece.length});
  });
  if (assembly.pieces.empty() && assembly.announced == assembly.size) {
    finish_eager(*buffer, assembly.size);
  }
}

[[gnu::noinline]] void Receiver::copy_into(ReceiveBuffer& buffer, wire::Bytes message) {
  if (message.size() > buffer.room) return refuse_oversized(message.size(), buffer.room);
  if (!message.empty() && buffer.region.on_gpu()) {
    copy_to_gpu(buffer, message);
  } else if (!message.empty()) {
    std::memcpy(buffer.data, message.data(), message.size());
  }
  finish_eager(buffer, message.size());
}

// Receives that were posted for the buffer must end before it is the caller's again.
void Receiver::finish_eager(ReceiveBuffer& buffer, size_t size) {
  buffer.size = size;
  buffer.has_eager = true;
  --buffer.receive.unarrived;
  if (buffer.chunks.empty()) return finish(buffer);
  // The last chunk to be dropped frees the buffer, and the list with it.
  std::array<MessageChunk*, wire::max_chunks> chunks;
  size_t count = 0;
  for (MessageChunk& chunk : buffer.chunks) chunks.at(count++) = &chunk;
  for (MessageChunk* chunk : std::span(chunks).first(count)) {
    chunk->with_lane() ? chunk->link->cancel(*chunk) : Peer::conclude(*chunk, false);
  }
}

void Receiver::copy_to_gpu(ReceiveBuffer& buffer, wire::Bytes message) {
  Copy& copy = pools_.copies.make(
      static_cast<NicCopy::Owner&>(*this), buffer,
      std::pmr::vector<std::byte>(message.begin(), message.end(), &peer_.memory()));
  copies_.push_back(copy);
  ++buffer.receive.unfilled;
  peer_.rails().copier().start(copy, peer_.stream_rail());
}

void Receiver::on_copy_ended(NicCopy& ended, const Rail* rail) {
  auto& copy = static_cast<Copy&>(ended);
  if (rail != nullptr) {
    unflushed_rails_ |= 1U << rail->index();
    if (--copy.receive.unfilled == 0) peer_.batching().note_news();
  } else {
    ++copy.receive.unarrived;
    fail(Status::system_error, format("No NIC of {} could copy a message from {} into the GPU",
                                      peer_.rails().name(), peer_.identity().text()));
  }
  pools_.copies.free(copy);
}

// ---- Messages in chunks

bool Receiver::on_size(const wire::Size& size, wire::Bytes /*tail*/) {
  return carrier_.on_size(
      *this, buffers_.find([&](const ReceiveBuffer& open) { return open.number == size.number; }),
      size.size);
}

MessageChunk& Receiver::add_chunk(ReceiveBuffer& buffer, size_t index, size_t offset, size_t size) {
  MessageChunk& chunk =
      pools_.chunks.make(static_cast<ChunkOwner&>(*this), Op::Kind::tagged_receive,
                         buffer.region.get(), buffer.data + offset, size);
  buffer.chunks.push_back(chunk);
  chunk.buffer = &buffer;
  chunk.index = index;
  chunk.offset = offset;
  return chunk;
}

// A receive that was not filled stays on its link, to be posted again after the fence.
void Receiver::on_event(Chunk& base, const Event& event) {
  auto& chunk = static_cast<MessageChunk&>(base);
  ReceiveBuffer& buffer = *chunk.buffer;
  if (event.type == Event::Type::posted) return carrier_.on_posted(*this, chunk);
  if (buffer.has_eager) return Peer::conclude(chunk, false);
  if (event.type != Event::Type::done) return;

  Link& link = *chunk.link;
  const unsigned index = chunk.index;
  const size_t length = std::min<size_t>(event.length, chunk.size);
  if (!agreement_.proves_delivery(length) && !link.up() && peer_.tuning().doubts_late_receives) {
    return link.on_chunk_landed();
  }
  buffer.size += length;
  link.path().rail.count_received(length);
  Peer::conclude(chunk, true);
  land(buffer, index, link, length);
}

void Receiver::on_over(Chunk& base, bool arrived) {
  auto& chunk = static_cast<MessageChunk&>(base);
  ReceiveBuffer& buffer = *chunk.buffer;
  if (!arrived && !failed() && !buffer.has_eager) return peer_.place(chunk);
  pools_.chunks.free(chunk);
  if (buffer.has_eager && buffer.chunks.empty()) finish(buffer);
}

void Receiver::land(ReceiveBuffer& buffer, unsigned index, Link& link, size_t length) {
  link.on_chunk_landed();
  unflushed_rails_ |= 1U << link.path().rail.index();
  buffer.landed[index] = true;
  ++buffer.landed_count;
  if (failed()) return;
  stream_.note_received(buffer.granted_until);
  if (agreement_.proves_delivery(length)) {
    has_unconfirmed_ = true;
  } else {
    stream_.append(wire::Landed{their_id_, buffer.number, wire::ChunkSet().set(index)}, {},
                   buffer.room > long_message ? Due::now : Due::when_idle);
    mark_must_deliver();
  }
  finish_if_whole(buffer);
}

void Receiver::finish_if_whole(ReceiveBuffer& buffer) {
  if (!buffer.sized || buffer.chunk_count == 0 || buffer.landed_count != buffer.chunk_count) return;
  --buffer.receive.unarrived;
  finish(buffer);
  if (++filled_by_chunks_ == closes_after_) return Connection::on_close({});
  if (must_deliver() == confirmed_until_) return;

  // Confirmations may wait while NCCL has other sends in flight, and it keeps four or more. Send
  // them now if this was the last receive, or if the previous message's are still here.
  const uint64_t previous = std::exchange(confirmed_until_, must_deliver());
  if (buffers_.empty() || stream_.outbox().sent() < previous) stream_.send_soon();
}

// The sender takes its NIC's word that a chunk has arrived. It needs ours only for chunks whose
// completions it will never get.
void Receiver::confirm_landed() {
  if (their_id_ == 0 || !std::exchange(has_unconfirmed_, false)) return;
  uint32_t from = next_number_ - (1U << 30);
  const auto confirm_up_to = [&](uint32_t number) {
    if (number != from) stream_.append(wire::Filled{their_id_, number, number - from});
    from = number + 1;
  };
  for (const ReceiveBuffer& buffer : buffers_) {
    confirm_up_to(buffer.number);
    if (buffer.landed.any()) stream_.append(wire::Landed{their_id_, buffer.number, buffer.landed});
  }
  confirm_up_to(next_number_);
  mark_must_deliver();
}

void Receiver::finish(ReceiveBuffer& buffer) {
  buffer.receive.sizes[buffer.slot] = static_cast<int>(buffer.size);
  if (--buffer.receive.unfilled == 0) peer_.batching().note_news();
  stop_awaiting(Wait::receive);
  peer_.count_received(buffer.size);
  free(buffer);
}

void Receiver::free(ReceiveBuffer& buffer) {
  if (buffer.exposed) carrier_.conceal(*this, buffer);
  if (buffer.assembly != nullptr) {
    assemblies_.erase(std::ranges::find(assemblies_, &buffer, &Assembly::buffer));
  }
  pools_.buffers.free(buffer);
}

// ---- GPU flushes

// A flush reads only through the rails that have brought data since the last one. So it is not done
// until the earlier ones are.
Flush* Receiver::flush(Region& region, const std::byte* target) {
  const auto reading = [](const Flush& flush) { return !flush.reads.done(); };
  if (unflushed_rails_ == 0 && flushes_.find(reading) == nullptr && !has_failed_flush()) {
    return nullptr;
  }
  Flush& flush = pools_.flushes.make(*this);
  flushes_.push_back(flush);
  count_opened();
  ++open_flushes_;
  peer_.rails().flusher().start(flush.reads, region, target, std::exchange(unflushed_rails_, 0));
  return &flush;
}

[[gnu::noinline]] bool Receiver::done(const Flush& flush) {
  for (const Flush& earlier : flushes_) {
    if (const std::string& why = earlier.reads.failure(); !why.empty()) {
      fail(Status::system_error, why);
      break;
    }
    if (!earlier.reads.done()) break;
    if (&earlier == &flush) return true;
  }
  return false;
}

bool Receiver::has_failed_flush() const {
  return flushes_.find([](const Flush& flush) { return !flush.reads.failure().empty(); }) !=
         nullptr;
}

void Receiver::retire(Flush& flush) {
  count_retired();
  --open_flushes_;
  pools_.flushes.free(flush);
}

bool Receiver::abandon_flushes() {
  bool reading = false;
  for (Flush& flush : flushes_) {
    flush.reads.abandon();
    reading |= !flush.reads.done();
  }
  return reading;
}

// ---- Failure

void Receiver::on_close(const wire::Close& close) {
  if (close.reason != wire::Close::Reason::closed || close.messages <= filled_by_chunks_) {
    return Connection::on_close(close);
  }
  their_id_ = 0;
  closes_after_ = close.messages;
}

void Receiver::on_failed() {
  for (const EarlyMessage& message : early_) {
    if (message.assembly == nullptr) account_.held.give_back(message.bytes.size());
  }
  for (ReceiveBuffer& buffer : buffers_) {
    for (MessageChunk& chunk : buffer.chunks) {
      if (chunk.state == Chunk::State::waiting) pools_.chunks.free(chunk);
    }
  }
}

bool Receiver::uses(const Region& region) const {
  const auto in_region = [&](const auto& buffer) { return buffer.region.get() == &region; };
  const auto copies_to_it = [&](const Copy& copy) { return copy.uses(region); };
  return buffers_.find(in_region) != nullptr || copies_.find(copies_to_it) != nullptr;
}

bool Receiver::revoke() {
  for (Copy& copy : copies_) peer_.rails().copier().abandon(copy);
  if (buffers_.find([](const auto& buffer) { return buffer.exposed; }) == nullptr) return false;
  peer_.withdraw_exposed();
  return true;
}

void Receiver::drop_transfers() {
  for (ReceiveBuffer& buffer : buffers_) free(buffer);
}

}  // namespace weft
