#include "link/link.h"

#include <cstring>

#include "wire/frame.h"

namespace weft {
namespace {

// Keeps a silent peer from holding all of a shared endpoint's buffers.
constexpr unsigned most_frames_out = 32;
constexpr Time answer_timeout = 2s;
// A probe's answer also waits for the peer to be polled, so a long one says little about the wire.
constexpr Time longest_probed_round_trip = 100ms;
// Fewer bytes than this between two checks may be pings, which say nothing of what else is sent.
constexpr uint64_t least_progress = 256;
constexpr Time rest_timeout = 1500ms;

}  // namespace

Link::Link(const Context& context, unsigned index, Path& path, unsigned lane)
    : context_(context), index_(index), path_(path), lane_number_(lane) {
  route_.user = this;
}

// ---- Coming up

bool Link::peer_has_closed() const {
  return theirs_.epoch > epoch_ || (theirs_.epoch == epoch_ && theirs_.state != State::open);
}

bool Link::may_join() const { return phase_ == Phase::idle && peer_has_closed(); }

void Link::join(size_t trial_bytes) {
  path_.rail.endpoint_for(lane_number_, leads(), path_.approach).attach(route_);
  ledger_.begin_epoch();
  probe_ = Probe(trial_bytes);
  owed_flags_ = 0;
  bytes_acknowledged_ = bytes_received_ = 0;
  connected_ = false;
  epoch_ = std::max(epoch_ + 1, theirs_.epoch);
  phase_ = Phase::offered;
  state_ = State::open;
  announce();
  if (theirs_.epoch == epoch_) connect();
}

void Link::decline() {
  epoch_ = theirs_.epoch;
  state_ = State::withdrawn;
  ledger_.begin_epoch();
  announce();
}

[[gnu::cold, gnu::noinline]] void Link::announce() {
  if (epoch_ == 0) return;
  wire::LinkState state{epoch_, static_cast<uint16_t>(index_), state_};
  if (!active()) {
    state.chunks_sent = ledger_.to_be_seen();
    return context_.sideband.send(state);
  }
  if (const Region* ring = context_.ring) {
    state.has_ring = 1;
    state.ring_address = ring->address_of(ring->request().memory.data);
    state.ring_key = ring->key(path_.rail.index());
  }
  const Address address = route_.endpoint->address();
  context_.sideband.send(state, std::as_bytes(std::span(address)));
}

// Notes may come twice, and out of order.
void Link::on_state(const wire::LinkState& state, wire::Bytes address) {
  const bool open = state.state == State::open;
  if (!open &&
      (state.epoch > their_close_.epoch ||
       (state.epoch == their_close_.epoch && state.chunks_sent < their_close_.chunks_sent))) {
    their_close_ = state;
  }
  const bool closes = state.epoch == theirs_.epoch && theirs_.state == State::open && !open;
  if (state.epoch <= theirs_.epoch && !closes) return;
  theirs_ = state;
  their_address_.assign(reinterpret_cast<const char*>(address.data()), address.size());
  if (peer_has_closed()) {
    take_down(State::followed);
  } else if (phase_ == Phase::offered && state.epoch == epoch_) {
    connect();
  }
}

void Link::connect() {
  const auto& interface = path_.rail.nic().facing(path_.pair.their_address).interface;
  if (interface && interface->address.is_ipv4() != path_.pair.their_address.is_ipv4()) {
    return fail(
        format("{} and {} are of different families, so give both NICs an address of one, "
               "and check NCCL_SOCKET_FAMILY",
               interface->address.text(), path_.pair.their_address.text()));
  }
  phase_ = Phase::probing;
  phase_began_at_ = context_.clock.now();
  try {
    route_.endpoint->connect(route_, their_address_);
  } catch (const Error& error) {
    fail(error.what());
  }
}

void Link::on_connected() {
  if (phase_ != Phase::probing) return;
  connected_ = true;
  if (leads()) path_.estimate.forget();
  count_sent_bytes();
  if (!leads()) return come_up();  // the lead vouches for the path
  // Under rxm, two ends that both speak first have to settle whose connection stays.
  if (probe_.heard() || context_.agreement.speaks_first) start_probe();
}

void Link::start_probe() {
  probe_.start(context_.clock.read_source(), path_.estimate.round_trip());
  send_probe();
}

void Link::send_probe() {
  while (probe_.has_frames()) {
    Op* frame = take_frame();
    if (frame == nullptr) return;
    const auto [size, flags] = probe_.take_frame(context_.agreement.frame_size);
    std::memset(frame->data, 0, size);  // it may hold what another peer was sent
    const wire::Bytes padding(frame->data + sizeof(wire::Frame), size - sizeof(wire::Frame));
    send_message(*frame, header(flags), padding);
  }
}

void Link::on_frame(const wire::Frame& frame) {
  if (frame.epoch != epoch_ || !active() || !leads()) return;
  note_heard();
  if ((frame.flags & wire::Frame::ping) != 0) owed_flags_ |= wire::Frame::pong;
  if (phase_ != Phase::up) [[unlikely]] {
    probe_.on_frame();
    if (connected_ && !probe_.started()) start_probe();
    if ((frame.flags & wire::Frame::pong) != 0 && probe_.awaits_answer()) on_pong();
  }
  if (owed_flags_ != 0) send_flags(0);
}

void Link::on_pong() {
  const Time now = context_.clock.read_source();
  if (probe_.is_too_slow(now)) return fail("it is still slow");
  count_sent_bytes();
  if (const auto measured = probe_.round_trip(now); measured && !counts_bytes()) {
    const Time round_trip = std::min(*measured, longest_probed_round_trip);
    path_.estimate.on_round_trip(round_trip, round_trip);
  }
  come_up();
}

void Link::come_up() {
  phase_ = Phase::up;
  exposed_ = true;
  phase_began_at_ = context_.clock.now();
  context_.observer.on_link_up(*this);
}

// ---- Frames

Op* Link::take_frame() {
  return frames_out_ < most_frames_out ? route_.endpoint->take_frame() : nullptr;
}

void Link::submit_frame(Op& frame, Op::Kind kind, size_t size) {
  ++frames_out_;
  frame.kind = kind;
  frame.size = size;
  route_.endpoint->lane().submit(frame, route_);
}

wire::Frame Link::header(uint16_t flags, uint64_t offset, uint64_t received) const {
  return {context_.their_token, offset, received, epoch_, static_cast<uint16_t>(index_), flags};
}

void Link::send_flags(uint16_t flags) {
  owed_flags_ |= flags;
  Op* frame = active() && connected_ ? take_frame() : nullptr;
  if (frame != nullptr) send_message(*frame, header(std::exchange(owed_flags_, 0)), {});
}

// A frame that is sent has no remote address, so that field holds where it ends in the stream.
// Padding lies in the frame already.
void Link::send_message(Op& frame, const wire::Frame& head, wire::Bytes records) {
  std::memcpy(frame.data, &head, sizeof head);
  std::byte* const body = frame.data + sizeof head;
  size_t size = sizeof head + records.size();
  if (context_.cipher != nullptr) {
    const wire::Seal seal = context_.cipher->seal(wire::bytes_of(head), records, body);
    std::memcpy(frame.data + std::exchange(size, size + sizeof seal), &seal, sizeof seal);
  } else if (!records.empty()) {
    std::memmove(body, records.data(), records.size());
  }
  frame.address = (head.flags & wire::Frame::padded) != 0 ? 0 : head.offset + records.size();
  submit_frame(frame, Op::Kind::frame_out, size);
}

bool Link::send_frame(uint64_t offset, uint64_t received, wire::Bytes records) {
  Op* frame = take_frame();
  if (frame == nullptr) return false;
  send_message(*frame, header(0, offset, received), records);
  return true;
}

bool Link::write_frame(uint64_t offset, wire::Bytes records) {
  Op* frame = take_frame();
  if (frame == nullptr) return false;
  const wire::RingFrame head{static_cast<uint32_t>(offset), static_cast<uint32_t>(records.size()),
                             wire::copy_with_checksum(frame->data + sizeof(wire::RingFrame),
                                                      records, context_.their_token, offset)};
  std::memcpy(frame->data, &head, sizeof head);
  frame->address = theirs_.ring_address + wire::ring_place(offset);
  frame->key = theirs_.ring_key;
  submit_frame(*frame, Op::Kind::frame_to_ring, sizeof head + records.size());
  return true;
}

// ---- Chunks

void Link::submit(Chunk& chunk) {
  Lane& lane = route_.endpoint->lane();
  if (chunk.size == 0 || chunk.data == nullptr) {
    route_.endpoint->use_scratch(chunk);
  } else {
    chunk.descriptor = chunk.region != nullptr ? chunk.region->descriptor(lane.index()) : nullptr;
  }
  chunk.state = Chunk::State::submitted;
  chunk.cancelled = false;
  ledger_.open(chunk);
  if (!chunk.receives()) path_.estimate.on_sent(chunk);
  if (lane.submit(chunk, route_)) chunk.state = Chunk::State::posted;
}

void Link::conclude(Chunk& chunk, bool arrived) {
  ledger_.close(chunk, arrived);
  if (!chunk.receives()) {
    path_.estimate.on_concluded(chunk, arrived);
    if (arrived) {
      note_heard();
      delivered_at_ = context_.clock.now();
      const bool reads = chunk.kind == Op::Kind::read;
      reads ? path_.rail.count_received(chunk.size) : path_.rail.count_sent(chunk.size);
      path_.sent_bytes += reads ? 0 : chunk.size;
    }
  }
  if (chunk.with_lane()) {
    chunk.state = arrived ? Chunk::State::arrived : Chunk::State::lost;
  } else {
    chunk.state = Chunk::State::waiting;
    chunk.owner.on_over(chunk, arrived);
  }
}

// A draining link ends the receive anyway.
void Link::cancel(Chunk& chunk) {
  if (active()) route_.endpoint->lane().cancel(chunk);
}

void Link::on_chunk_landed() {
  ledger_.count_landed();
  note_heard();
  // Once for each tick of the clock. On a lead DelayedAcks sees to it, and across a wire TCP would
  // take the delay for congestion.
  const Time now = context_.clock.now();
  if (std::exchange(received_at_, now) != now && !leads() && up() && path_.estimate.is_near()) {
    route_.endpoint->delay_acknowledgements();
  }
  path_.rail.note_arrival();
}

void Link::note_heard() {
  path_.heard_at = context_.clock.now();
  path_.estimate.on_moved();
}

[[gnu::flatten]] void Link::on_event(const Event& event) {
  try {
    if (event.type == Event::Type::failed && active()) [[unlikely]] {
      path_.rail.count_error();
      fail(route_.failure);
    }
    if (!event.op->sends_frame()) return on_chunk_event(static_cast<Chunk&>(*event.op), event);
    --frames_out_;
    if (context_.tuning.queues_frames && event.type == Event::Type::done) {
      context_.observer.on_stream_flushed(event.op->address);
    }
    if (probe_.has_frames()) context_.observer.request_tick();
  } catch (const std::exception& error) {
    context_.observer.on_error(error.what());
  }
}

void Link::on_chunk_event(Chunk& chunk, const Event& event) {
  if (event.type == Event::Type::posted) {
    if (!chunk.under_way()) return;
    chunk.state = Chunk::State::posted;
    return chunk.owner.on_event(chunk, event);
  }
  ledger_.on_finished(chunk);
  // The peer cannot count these, so we say when they are over.
  if (event.type == Event::Type::done && chunk.kind >= Op::Kind::plain_write) {
    ledger_.count_unseen();
    if (phase_ == Phase::draining) announce();
  }
  if (chunk.under_way()) {
    chunk.state = event.type == Event::Type::done ? Chunk::State::sent : Chunk::State::failed;
    return chunk.owner.on_event(chunk, event);
  }
  const bool arrived = std::exchange(chunk.state, Chunk::State::waiting) == Chunk::State::arrived;
  chunk.owner.on_over(chunk, arrived);
}

// ---- The kernel's counts

void Link::count_sent_bytes() {
  const auto counts = active() ? route_.endpoint->sent_counts() : std::nullopt;
  if (!counts || counts->round_trip == Time{}) return;
  path_.estimate.on_round_trip(counts->least_round_trip, counts->round_trip);
  if (counts->has_backlog || ledger_.bytes_with_lane() > 0) path_.estimate.on_backlog();
  const uint64_t more = counts->bytes_acknowledged - bytes_acknowledged_;
  if (more == 0) return;
  bytes_acknowledged_ += more;
  path_.estimate.on_acknowledged(more);
  if (more >= least_progress) delivered_at_ = context_.clock.now();
}

void Link::count_received_bytes() {
  if (phase_ == Phase::idle) return;
  const uint64_t bytes = route_.endpoint->bytes_received();
  if (bytes < std::exchange(bytes_received_, bytes) + least_progress) return;
  received_at_ = context_.clock.now();
  note_heard();
}

// ---- Going down

[[gnu::cold, gnu::noinline]] void Link::fail(State cause, std::string why) {
  if (!active()) return;
  failure_ = std::move(why);
  take_down(cause);
}

// The end of a connection may only be the peer's closing of the link, ahead of its note.
void Link::on_broken(std::string why) {
  fail(connected_ ? State::broken : State::failed, std::move(why));
  context_.observer.request_tick();
}

void Link::take_down(State cause) {
  if (!active()) return;
  const Time now = context_.clock.now();
  stalled_ = phase_ == Phase::probing && probe_.awaits_answer() && frames_out_ == 0 &&
             !context_.abandoned && now - phase_began_at_ > answer_timeout;
  phase_ = Phase::draining;
  phase_began_at_ = now;
  state_ = cause;
  judged_ = false;
  probe_ = Probe();
  route_.endpoint->lane().withdraw(route_);
  ledger_.set_posted(route_.chunks_sent);
  announce();
  context_.observer.request_tick();
}

bool Link::on_fenced(const wire::Fenced& fenced) {
  if (fenced.epoch == epoch_) take_down(State::followed);
  if (ledger_.take_confirmed() > fenced.chunks_landed) return false;
  for (Chunk& chunk : ledger_.unconfirmed()) {
    if (chunk.epoch <= fenced.epoch) conclude(chunk, false);
  }
  return true;
}

bool Link::receives_rest(Time since) const {
  return exposed_ && route_.endpoint->may_receive_rest() &&
         context_.clock.now() - std::max({since, received_at_, path_.heard_at}) <
             path_.estimate.timeout(rest_timeout);
}

bool Link::nothing_can_arrive() const {
  if (!exposed_ || !route_.endpoint->is_open()) return true;
  if (their_close_.epoch == epoch_ && ledger_.landed() == their_close_.chunks_sent) return true;
  // A receive that cannot be cancelled safely ends only with its endpoint.
  if (ledger_.receiving() && fi_version() < path_.rail.nic().quirks->cancels_safely_from) {
    return false;
  }
  // A peer that we gave up on may yet wake, and write wherever it holds a key.
  return context_.abandoned && context_.exposures == 0;
}

bool Link::quiet() const {
  return phase_ == Phase::draining && !ledger_.lane_has_chunks() && nothing_can_arrive();
}

bool Link::overdue(Time now) const {
  return phase_ == Phase::draining && now - phase_began_at_ >= drain_time;
}

void Link::tick(Time now) {
  send_probe();
  if (owed_flags_ != 0) send_flags(0);
  if (phase_ == Phase::draining && path_.rail.in_use()) drain(now);
  // The peer began a round and ended it without us. It waits to hear that we know.
  if (phase_ == Phase::idle && invited() && theirs_.state != State::open) decline();
}

void Link::drain(Time now) {
  BufferedEndpoint& endpoint = *route_.endpoint;
  // A peer that is alive announces its close, and then sends again whatever is missing.
  const bool may_have_ended =
      state_ != State::withdrawn && !peer_has_closed() && !context_.abandoned;
  const Draining draining{.sealed = nothing_can_arrive(),
                          .stuck = overdue(now) && !quiet(),
                          .wants_rest = may_have_ended && receives_rest(phase_began_at_)};
  if (!endpoint.drain(route_, draining, now) || !quiet()) return;
  frames_out_ -= endpoint.adopt_frames(route_);
  if (frames_out_ > 0) return;

  endpoint.detach(route_, stalled_, now);
  phase_ = Phase::idle;
  if (!std::exchange(exposed_, false)) return;
  context_.observer.on_link_fenced(*this);
  for (Chunk& chunk : ledger_.expected()) conclude(chunk, false);
}

// When one end closes by choice, the other may see errors before it sees the announcement.
std::optional<std::string> Link::take_fault() {
  if (judged_ || !peer_has_closed()) return std::nullopt;
  judged_ = true;
  const State theirs = their_close_.epoch == epoch_ ? their_close_.state : State::followed;
  if (state_ == State::withdrawn || theirs == State::withdrawn) {
    if (state_ == State::broken) failure_.clear();
    return std::nullopt;
  }
  if (state_ == State::failed) return failure_;
  if (theirs == State::failed) return failure_ = "the peer saw it fail";
  if (state_ == State::broken) return failure_;
  if (theirs == State::broken) return "the peer saw its connection end";
  return std::nullopt;
}

}  // namespace weft
