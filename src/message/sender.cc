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

void cancel(Send& send) {
  for (OutgoingParcel& parcel : send.parcels) ParcelSender::cancel(parcel);
  for (MessageChunk& chunk : send.chunks) Peer::conclude(chunk, false);
}

[[gnu::cold]] Status refuse_length(size_t size, size_t largest) {
  log::warn("A message of {} bytes is larger than the {} that this device can send", size, largest);
  return Status::invalid_argument;
}

}  // namespace

Sender::Sender(Peer& peer, Pools& pools, uint32_t id, EarlyBudget& budget, uint64_t listener)
    : Connection(peer, pools, Side::sender, id), tuning_(peer.tuning()), budget_(budget) {
  stream_.append(wire::Open{listener, id});
  await(Wait::connect);
}

Sender::~Sender() {
  for (List<Send>* list : {&grants_, &early_, &held_, &matched_, &spent_}) {
    for (Send& send : *list) free(send);
  }
}

void Sender::free_spent() {
  while (!spent_.empty()) free(spent_.front());
}

void Sender::free(Send& send) {
  for (OutgoingParcel& parcel : send.parcels) parcel.owner = nullptr;
  pools_.sends.free(send);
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
  send->posted_at = peer_.now();
  send->timed_from = peer_.start_timing();
  count_opened();
  await(Wait::send);
  request = send;
  if (tuning_.packs) choose_packing(*send);

  if (send->has_grant) {
    --idle_grants_;
    start(*send);
  } else if (held_.find(has_tag(send->tag)) != nullptr || !go_early(*send)) {
    hold(*send);
  }
  return Status::success;
}

bool Sender::go_early(Send& send) {
  if (send.size > 0 && send.region.on_gpu()) return false;  // where the CPU cannot read it
  if (!agreement_.fits_early(send.size)) return agreement_.has_parcels && go_in_parcel(send);
  const size_t limit = EarlyBudget::limit(agreement_, parcels_.credit.total());
  if (budget_.used() + EarlyBudget::weight(send.size) > limit) {
    if (limit < EarlyBudget::largest) parcels_.credit.ask(0);
    return agreement_.has_parcels && send.size > 0 && go_in_parcel(send);
  }
  send.early = Send::Early::in_stream;
  early_.push_back(send);
  budget_.take(send.size);
  count_small(send.size);
  send_eagerly(send, next_number_);
  return true;
}

[[gnu::noinline]] bool Sender::go_in_parcel(Send& send) {
  if (!peer_.gains_by_copying(Answer::grant, send.size, send.posted_at)) return false;
  send.number = next_number_;
  // Between peers that encrypt, even a message that was meant for the stream has to be packed.
  send.packed |= agreement_.sealed;
  if (!send_piece(send)) return false;
  send.early = Send::Early::in_parcel;
  early_.push_back(send);
  small_run_ = 0;
  if (send.in_pieces < send.size) send_pieces(send);
  return true;
}

[[gnu::noinline]] void Sender::hasten(Send& send) {
  while (!held_.empty() && go_early(held_.front())) {
    stop_awaiting(Wait::grant);
    stream_.stop_awaiting_ring();
  }
  if (send.finished || send.packed ||
      !peer_.gains_by_copying(Answer::confirmation, send.size, send.posted_at)) {
    return;
  }
  OutgoingParcel* parcel = send.parcels.empty() ? nullptr : &send.parcels.front();
  if (parcel != nullptr ? parcels_.copies.keep(parcel->chunks, parcel->copy)
                        : parcels_.copies.keep(send.chunks, send.copy)) {
    finish_unconfirmed(send);
  }
}

void Sender::hold(Send& send) {
  held_.push_back(send);
  await(Wait::grant);
  stream_.await_ring();
  small_run_ = 0;
  ask_for_grants();
}

bool Sender::on_grant(const wire::Grant& grant, wire::Bytes tail) {
  if (!connected()) return false;
  if (failed()) return true;
  const uint32_t number = next_number_++;
  Send* send = early_.find(has_tag(grant.tag));
  if (send != nullptr) {
    if (send->early == Send::Early::in_stream) budget_.give_back(send->size);
    send->has_grant = true;
    matched_.push_back(*send);
    free_if_spent(*send);
    return true;
  }
  send = held_.find(has_tag(grant.tag));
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
    if (send.packed) return send_pieces(send);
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
  if (tuning_.frames_are_costly) stream_.send_if_worth_a_frame();
  peer_.stream_rail().count_sent(send.size);
  finish(send);
}

void Sender::announce_size(Send& send) {
  stream_.append(wire::Size{their_id_, send.number, send.size});
  send.leaves_at = mark_must_deliver();
}

// Null if its message has gone early or in the stream, or has been delivered.
Send* Sender::granted(uint32_t number) const {
  const auto is_it = [&](const Send& send) {
    return send.early == Send::Early::no && (!send.finished || send.unconfirmed) &&
           send.number == number;
  };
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

// ---- Pieces

[[gnu::noinline]] void Sender::choose_packing(Send& send) {
  if (agreement_.fits_early(send.size)) return;
  send.effort = parcels_.compression.choose({send.data, send.size});
  send.packed = agreement_.sealed || send.effort != Effort::none;
}

// Credit may be held for good by messages whose receives wait for this very one. So a message that
// has its grant goes in the record stream, unless parcels are under way that will make room.
bool Sender::send_piece(Send& send) {
  ParcelSender& sender = parcels_.sender;
  const auto piece_at = [&](size_t offset) {
    const wire::Bytes rest = wire::Bytes(send.data, send.size).subspan(offset);
    return send.packed ? rest.first(std::min(rest.size(), piece_size(agreement_))) : rest;
  };
  wire::Bytes bytes = piece_at(send.in_pieces);
  OutgoingParcel* parcel = nullptr;
  if (agreement_.has_parcels) {
    parcel = send.packed ? sender.open_with_copy(bytes.size()) : sender.open(bytes.size());
  }
  if (parcel == nullptr &&
      !(send.has_grant && sender.have_arrived(sender.next_number()) && stream_.has_room())) {
    return false;
  }
  if (send.in_pieces == 0) send.message = next_message_++;
  wire::Piece piece{their_id_, send.number, send.tag, send.message, send.size};
  if (parcel == nullptr) {
    const size_t room =
        agreement_.frame_size - sizeof(wire::Frame) - wire::record_size<wire::Piece>();
    bytes = bytes.first(std::min(bytes.size(), room));
    peer_.stream_rail().count_sent(bytes.size());
  } else {
    piece.parcel = send.packed ? sender.pack(*parcel, bytes, send.effort,
                                             piece_at(send.in_pieces + bytes.size()))
                               : sender.describe(*parcel, bytes.size());
    parcel->owner = this;
    parcel->transfer = &send;
    send.parcels.push_back(*parcel);
  }
  send.in_pieces += piece.length = bytes.size();
  grants_wanted_ = true;
  stream_.append(piece, parcel == nullptr ? bytes : wire::Bytes());
  send.leaves_at = mark_must_deliver();
  peer_.await_sending(send.leaves_at);
  if (parcel != nullptr && send.packed) sender.send(*parcel, parcel->copy.data, nullptr);
  if (parcel != nullptr && !send.packed) sender.send(*parcel, send.data, send.region.get());
  return true;
}

[[gnu::noinline]] void Sender::send_pieces(Send& send) {
  while (send.in_pieces < send.size) {
    if (send_piece(send)) continue;
    if (!send.Hook<HasMorePieces>::linked()) unpacked_.push_back(send);
    return parcels_.sender.await_room(*this);
  }
  List<Send, HasMorePieces>::remove(send);
  if (send.parcels.empty()) finish(send);
}

// Once a message has found no room, a younger one can go on only in the stream.
void Sender::on_room() {
  const ParcelSender& sender = parcels_.sender;
  for (Send& send : unpacked_) {
    if (&send == &unpacked_.front() || sender.have_arrived(sender.next_number())) send_pieces(send);
  }
  if (unpacked_.empty()) ParcelSource::unlink();
}

[[gnu::noinline]] void Sender::advance(Send& send) {
  if (failed()) return;
  if (!unpacked_.empty()) on_room();
  if (!send.finished && send.has_left()) finish_unconfirmed(send);
}

// ---- Confirmation

bool Sender::on_landed(const wire::Landed& landed, wire::Bytes /*tail*/) {
  if (Send* send = granted(landed.number)) confirm(*send, landed.chunks);
  free_spent();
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
  Send& send = *chunk.send;
  if (!arrived && (!failed() || (send.unconfirmed && is_heard())) && carrier_->repeats_chunks()) {
    return peer_.place(chunk);
  }
  pools_.chunks.free(chunk);
  if (!send.chunks.empty()) return;
  const bool delivered = send.confirmed > 0 && send.confirmed == send.chunk_count;
  delivered_in_chunks_ += delivered;
  if (send.unconfirmed) return on_delivery_over(send);
  if (delivered) finish(send);
}

void Sender::on_parcel_over(OutgoingParcel& parcel) {
  Send& send = *static_cast<Send*>(parcel.transfer);
  List<OutgoingParcel, InTransfer>::remove(parcel);
  if (!send.parcels.empty() || send.in_pieces < send.size) return;
  if (send.unconfirmed) {
    on_delivery_over(send);
    if (!failed()) free_spent();
  } else if (!parcel.cancelled) {
    finish(send);
  }
}

void Sender::finish_unconfirmed(Send& send) {
  send.unconfirmed = true;
  ++unconfirmed_;
  finish(send);
}

[[gnu::noinline]] void Sender::on_delivery_over(Send& send) {
  send.unconfirmed = false;
  send.copy.unlink();
  if (send.reported && send.has_grant) spent_.push_back(send);
  if (--unconfirmed_ > 0 || !failed()) return;
  send_close({.reason = wire::Close::Reason::closed});
  return_budget();
}

// The receiver does the same when it reads our Close.
void Sender::return_budget() {
  for (const Send& send : early_) {
    if (send.early == Send::Early::in_stream) budget_.give_back(send.size);
  }
}

void Sender::finish(Send& send) {
  send.finished = true;
  send.region.set(nullptr);
  stop_awaiting(Wait::send);
  peer_.count_sent(send.size);
  if (send.timed_from != Time{}) peer_.stop_timing(send.timed_from);
}

// ---- Failure

// As on a socket, a send that the kernel had taken is done, though the peer has ended since. A
// receiver that ends right after its last receive may not have got its confirmation out.
void Sender::on_failed() {
  stream_.stop_awaiting_ring(awaited(Wait::grant));
  for (const List<Send>* list : {&grants_, &early_, &matched_}) {
    for (Send& send : *list) {
      List<Send, HasMorePieces>::remove(send);
      if (send.finished || send.has_arrived()) continue;
      if (send.has_left() && agreement_.has_parcels && peer_.failed() && peer_.has_ended()) {
        finish_unconfirmed(send);
        continue;
      }
      cancel(send);
    }
  }
  if (!lingers()) return_budget();
  peer_.request_tick();  // for the chunks that were queued behind ours
}

void Sender::stop_lingering() {
  for (const List<Send>* list : {&early_, &matched_}) {
    for (Send& send : *list) {
      if (!send.unconfirmed) continue;
      cancel(send);
      if (send.parcels.empty()) continue;
      for (OutgoingParcel& parcel : send.parcels) {
        parcel.owner = nullptr;
        List<OutgoingParcel, InTransfer>::remove(parcel);
      }
      on_delivery_over(send);
    }
  }
}

bool Sender::uses(const Region& region) const {
  const auto in_region = [&](const Send& send) { return send.region.get() == &region; };
  return std::ranges::any_of(std::array{&early_, &held_, &matched_},
                             [&](const auto* list) { return list->find(in_region) != nullptr; });
}

bool Sender::revoke() {
  bool any = false;
  const auto withdraw_links = [&](const auto& chunks) {
    for (const Chunk& chunk : chunks) {
      if (!chunk.with_lane()) continue;
      chunk.link->withdraw();
      any = true;
    }
  };
  for (const List<Send>* list : {&early_, &matched_}) {
    for (const Send& send : *list) {
      if (send.finished || send.packed) continue;
      withdraw_links(send.chunks);
      for (const OutgoingParcel& parcel : send.parcels) withdraw_links(parcel.chunks);
    }
  }
  return any;
}

void Sender::drop_transfers() {
  for (const List<Send>* list : {&early_, &held_, &matched_}) {
    for (Send& send : *list) send.region.set(nullptr);
  }
}

}  // namespace weft
