#include "link/link.h"

namespace weft {
namespace {

// Keeps a silent peer from holding all of a shared endpoint's buffers.
constexpr unsigned most_frames_out = 32;

// More than a jumbo frame, so that a link which loses large packets never comes up.
constexpr size_t usual_padding = 10 << 10;
constexpr Time trial_time = 1s;
constexpr Time time_to_answer = 2s;

// Whether the peer gets a completion for it.
bool is_seen_by_peer(const Op& op) {
  return op.kind == Op::Kind::write || op.kind == Op::Kind::tagged_send;
}

}  // namespace

Link::Link(const Common& common, unsigned index, Path& path, unsigned lane)
    : common_(common), index_(index), path_(path), lane_number_(lane) {
  route_.user = this;
}

// ---- Coming up

bool Link::peer_has_closed() const {
  return theirs_.epoch > epoch_ || (theirs_.epoch == epoch_ && theirs_.state != State::open);
}

bool Link::may_join() const { return phase_ == Phase::idle && peer_has_closed(); }

void Link::join(int traffic_class, size_t trial_bytes) {
  path_.rail.endpoint_for(lane_number_, leads(), traffic_class, path_.pair.their_address)
      .attach(route_);
  lane_ = &path_.rail.lane(lane_number_);
  chunks_sent_ = chunks_unseen_ = chunks_landed_ = 0;
  trial_bytes_ = trial_bytes;
  owed_flags_ = 0;
  pinging_ = heard_ = answered_ = sought_socket_ = false;
  epoch_ = std::max(epoch_ + 1, theirs_.epoch);
  phase_ = Phase::offered;
  state_ = State::open;
  announce();
  if (theirs_.epoch == epoch_) connect();
}

void Link::decline() {
  epoch_ = theirs_.epoch;
  state_ = State::withdrawn;
  chunks_sent_ = chunks_unseen_ = 0;
  announce();
}

[[gnu::cold, gnu::noinline]] void Link::announce() {
  if (epoch_ == 0) return;
  wire::LinkState state{epoch_, static_cast<uint16_t>(index_), state_};
  if (!active()) {
    state.chunks_sent = chunks_sent_ - chunks_unseen_;
    return common_.sideband.send(state);
  }
  if (const Region* ring = common_.ring) {
    state.has_ring = 1;
    state.ring_address = ring->address_of(ring->request().memory.data);
    state.ring_key = ring->key(path_.rail.index());
  }
  const Address address = route_.endpoint->address();
  common_.sideband.send(state, std::as_bytes(std::span(address)));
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
  const auto& interface = path_.rail.nic().interface;
  if (interface && interface->address.is_ipv4() != path_.pair.their_address.is_ipv4()) {
    return fail(
        format("{} and {} are of different families, so set NCCL_SOCKET_FAMILY to one "
               "that both NICs have",
               interface->address.text(), path_.pair.their_address.text()));
  }
  try {
    const auto held = lane_->hold();
    route_.endpoint->connect(route_, their_address_);
  } catch (const Error& error) {
    return fail(error.what());
  }
  if (!leads()) return come_up();  // the lead vouches for the path
  phase_ = Phase::probing;
  phase_began_at_ = common_.clock.now();
  // Over TCP, two ends that both speak first have to settle whose connection stays.
  if (heard_ || common_.agreement.speaks_first) probe();
}

// The empty frame shows the peer that small packets cross, whatever becomes of the large one.
void Link::probe() {
  pinging_ = true;
  trial_ends_at_ = trial_bytes_ > 0 ? common_.clock.now() + trial_time : Time::max();
  send_frame(0, 0, {});
  send_flags(wire::Frame::ping | wire::Frame::padded);
}

void Link::on_frame(const wire::Frame& frame) {
  if (frame.epoch != epoch_ || !active() || !leads()) return;
  path_.heard_at = common_.clock.now();
  heard_ = true;
  if ((frame.flags & wire::Frame::ping) != 0) owed_flags_ |= wire::Frame::pong;
  if (phase_ == Phase::probing) {
    if (!pinging_) return probe();
    if ((frame.flags & wire::Frame::pong) != 0) on_pong();
  }
  if (owed_flags_ != 0) send_flags(0);
}

void Link::on_pong() {
  answered_ = true;
  if (common_.clock.now() > trial_ends_at_) return fail("it is still slow");
  trial_bytes_ -= std::min(trial_bytes_, common_.agreement.frame_size);
  if (trial_bytes_ == 0) return come_up();
  owed_flags_ |= wire::Frame::ping | wire::Frame::padded;
}

void Link::come_up() {
  phase_ = Phase::up;
  exposed_ = true;
  phase_began_at_ = common_.clock.now();
  common_.observer.on_link_up(*this);
}

// ---- Frames

Op* Link::take_frame() {
  return frames_out_ < most_frames_out ? route_.endpoint->take_frame() : nullptr;
}

void Link::submit_frame(Op& frame) {
  ++frames_out_;
  unanswered_ = 0;
  lane_->submit(frame, route_);
}

void Link::send_flags(uint16_t flags) {
  owed_flags_ |= flags;
  Op* frame = phase_ == Phase::probing || up() ? take_frame() : nullptr;
  if (frame == nullptr) return;
  const wire::Frame header{
      common_.their_token,          0, 0, epoch_, static_cast<uint16_t>(index_),
      std::exchange(owed_flags_, 0)};
  const size_t whole = common_.agreement.frame_size;
  frame->kind = Op::Kind::frame_out;
  frame->size = sizeof header;
  if ((header.flags & wire::Frame::padded) != 0) {
    frame->size = trial_bytes_ > 0 ? whole : std::min(whole, usual_padding);
    std::memset(frame->data, 0, frame->size);  // it may hold what another peer was sent
  }
  std::memcpy(frame->data, &header, sizeof header);
  submit_frame(*frame);
}

bool Link::send_frame(uint64_t offset, uint64_t received, wire::Bytes records) {
  Op* frame = take_frame();
  if (frame == nullptr) return false;
  const wire::Frame header{common_.their_token, offset, received, epoch_,
                           static_cast<uint16_t>(index_)};
  std::memcpy(frame->data, &header, sizeof header);
  if (!records.empty()) std::memcpy(frame->data + sizeof header, records.data(), records.size());
  frame->kind = Op::Kind::frame_out;
  frame->size = sizeof header + records.size();
  submit_frame(*frame);
  return true;
}

bool Link::write_frame(uint64_t offset, wire::Bytes records) {
  Op* frame = take_frame();
  if (frame == nullptr) return false;
  const wire::RingFrame header{static_cast<uint32_t>(offset), static_cast<uint32_t>(records.size()),
                               wire::copy_with_checksum(frame->data + sizeof(wire::RingFrame),
                                                        records, common_.their_token, offset)};
  std::memcpy(frame->data, &header, sizeof header);
  frame->kind = Op::Kind::frame_to_ring;
  frame->size = sizeof header + records.size();
  frame->address = theirs_.ring_address + wire::ring_place(offset);
  frame->key = theirs_.ring_key;
  submit_frame(*frame);
  return true;
}

[[gnu::noinline]] void Link::send_tcp_ack() {
  if (!up() || unanswered_ == 0) return;
  if (!std::exchange(sought_socket_, true)) path_.rail.find_socket(route_);
  if (const auto socket = route_.endpoint->socket().descriptor()) weft::send_tcp_ack(*socket);
}

// ---- Chunks

bool Link::submit(Chunk& chunk) {
  if (chunk.size == 0 || chunk.region == nullptr) {
    route_.endpoint->use_scratch(chunk);
  } else {
    chunk.descriptor = chunk.region->descriptor(lane_->index());
  }
  chunk.busy = true;
  ++chunks_out_;
  bytes_out_ += chunk.size;
  return lane_->submit(chunk, route_);
}

void Link::send(Chunk& chunk) {
  unconfirmed_.push_back(chunk);
  submit(chunk);
}

bool Link::expect(Chunk& chunk) {
  expected_.push_back(chunk);
  ++receives_out_;
  chunk.cancelled = false;
  return submit(chunk);
}

// A draining link ends the receive anyway.
void Link::cancel(Chunk& chunk) {
  if (active()) lane_->cancel(chunk);
}

void Link::confirm(const Chunk& chunk) {
  chunks_confirmed_ += is_seen_by_peer(chunk);
  confirmed_at_ = path_.heard_at = common_.clock.now();
  if (chunk.kind == Op::Kind::read) return path_.rail.count_received(chunk.size);
  path_.sent_bytes += chunk.size;
  path_.rail.count_sent(chunk.size);
}

void Link::on_chunk_landed() {
  ++chunks_landed_;
  landed_at_ = path_.heard_at = common_.clock.now();
  path_.rail.note_arrival();
}

size_t Link::unconfirmed_bytes() const {
  size_t sum = 0;
  for (const Chunk& chunk : unconfirmed_) sum += chunk.size;
  return sum;
}

[[gnu::flatten]] void Link::on_event(const Event& event) {
  try {
    if (event.type == Event::Type::failed && active()) [[unlikely]] {
      path_.rail.count_error();
      fail(route_.failure);
    }
    if (event.op->sends_frame()) {
      --frames_out_;
    } else {
      on_chunk_event(static_cast<Chunk&>(*event.op), event);
    }
  } catch (const std::exception& error) {
    common_.observer.on_error(error.what());
  }
}

void Link::on_chunk_event(Chunk& chunk, const Event& event) {
  if (event.type != Event::Type::posted) {
    chunk.busy = false;
    --chunks_out_;
    bytes_out_ -= chunk.size;
    receives_out_ -= chunk.receives();
  }
  // The peer cannot count these, so we say when they are over.
  if (event.type == Event::Type::done && chunk.kind >= Op::Kind::plain_write) {
    ++chunks_unseen_;
    if (phase_ == Phase::draining) announce();
  }
  chunk.owner.on_event(chunk, event);
}

// ---- Going down

[[gnu::cold, gnu::noinline]] void Link::fail(std::string why) {
  if (!active()) return;
  failure_ = std::move(why);
  take_down(State::failed);
}

// A stalled endpoint shows in that the NIC delivers our probes and nothing answers them.
bool Link::probes_have_vanished() const {
  return phase_ == Phase::probing && pinging_ && !answered_ && frames_out_ == 0 &&
         !common_.abandoned && path_.rail.nic().quirks->stalls_after_failed_send &&
         common_.clock.now() - phase_began_at_ > time_to_answer;
}

void Link::take_down(State cause) {
  if (!active()) return;
  needs_new_endpoint_ = probes_have_vanished();
  phase_ = Phase::draining;
  state_ = cause;
  judged_ = false;
  drained_by_ = common_.clock.now() + drain_time;
  lane_->withdraw(route_);
  chunks_sent_ = route_.chunks_sent;
  announce();
  common_.observer.request_tick();
}

bool Link::on_fenced(const wire::Fenced& fenced) {
  if (fenced.epoch == epoch_) take_down(State::followed);
  if (std::exchange(chunks_confirmed_, 0) > fenced.chunks_landed) return false;
  for (Chunk& chunk : unconfirmed_) {
    if (chunk.epoch <= fenced.epoch) chunk.owner.on_lost(chunk);
  }
  return true;
}

void Link::lose_expected() {
  for (Chunk& chunk : expected_) chunk.owner.on_lost(chunk);
}

bool Link::nothing_can_arrive() const {
  if (!exposed_ || !route_.endpoint->is_open()) return true;
  if (their_close_.epoch == epoch_ && chunks_landed_ == their_close_.chunks_sent) return true;
  // A receive that cannot be cancelled safely ends only with its endpoint.
  if (receives_out_ > 0 && fi_version() < path_.rail.nic().quirks->cancels_safely_from) {
    return false;
  }
  // A peer that we gave up on may yet wake, and write wherever it holds a key.
  return common_.abandoned && common_.exposed == 0;
}

bool Link::quiet() const {
  return phase_ == Phase::draining && chunks_out_ == 0 && nothing_can_arrive();
}

void Link::tick(Time now) {
  if (owed_flags_ != 0) send_flags(0);
  if (phase_ == Phase::draining && path_.rail.in_use()) drain(now);
  // The peer began a round and ended it without us. It waits to hear that we know.
  if (phase_ == Phase::idle && invited() && theirs_.state != State::open) decline();
}

void Link::drain(Time now) {
  BufferedEndpoint& endpoint = *route_.endpoint;
  // The provider gets half of the time to end the sends by itself.
  if (common_.ended && now >= drained_by_ - drain_time / 2 && sending() && endpoint.is_open() &&
      !std::exchange(sends_abandoned_, true)) {
    lane_->abandon_sends(route_);
    return;  // until their events have been handled
  }
  if (!endpoint.shared() || (overdue(now) && !quiet())) path_.rail.retire(endpoint, now);
  if (!endpoint.shared() && endpoint.is_open()) return;

  // Cancelled any sooner, a receive could leave its message stranded in the provider.
  if (endpoint.is_open() && nothing_can_arrive()) lane_->cancel_receives(route_);
  if (!quiet()) return;
  for (Op& frame : route_.posted) {
    endpoint.adopt(frame);
    --frames_out_;
  }
  if (frames_out_ == 0) settle();
}

void Link::settle() {
  BufferedEndpoint& endpoint = *route_.endpoint;
  endpoint.detach(route_, common_.clock.now());
  if (needs_new_endpoint_ || endpoint.clogged()) path_.rail.retire(endpoint, common_.clock.now());
  phase_ = Phase::idle;
  if (std::exchange(exposed_, false)) common_.observer.on_link_fenced(*this);
}

// When one end closes by choice, the other may see errors before it sees the announcement.
std::optional<std::string> Link::take_fault() {
  if (judged_ || !peer_has_closed()) return std::nullopt;
  judged_ = true;
  const State theirs = their_close_.epoch == epoch_ ? their_close_.state : State::followed;
  if (state_ == State::withdrawn || theirs == State::withdrawn) return std::nullopt;
  if (state_ == State::failed) return failure_;
  if (theirs == State::failed) return "the peer saw it fail";
  return std::nullopt;
}

}  // namespace weft
