#include "transport/link.h"

#include "transport/session.h"

namespace weft {
namespace {

// Keeps a silent peer from holding all of a shared station's buffers.
constexpr unsigned most_frames_out = 32;

}  // namespace

Link::Link(Session& session, unsigned index, Path& path, Lane& lane)
    : session_(session), index_(index), path_(path), lane_(lane) {
  route_.link = this;
}

bool Link::peer_has_closed() const {
  return theirs_.epoch > epoch_ || (theirs_.epoch == epoch_ && theirs_.state != State::open);
}

bool Link::may_join() const {
  if (phase_ != Phase::idle || !peer_has_closed()) return false;
  const Station* shared = path_.rail.shared_station();
  return !path_.rail.shares_station() || (shared != nullptr && !shared->closes_at);
}

void Link::join() {
  Rail& rail = path_.rail;
  station_ = rail.shares_station()
                 ? rail.shared_station()
                 : &rail.open_station(lane_, leads(), session_.resources().traffic_class);
  station_->routes.push_back(&route_);
  route_.station = station_;
  route_.failure.clear();
  route_.chunks_sent = chunks_sent_ = chunks_landed_ = route_.refusals = 0;
  pinged_ = cancelled_ = false;
  epoch_ = std::max(epoch_ + 1, theirs_.epoch);
  phase_ = Phase::offered;
  state_ = State::open;
  announce();
  if (theirs_.epoch == epoch_) connect();
}

void Link::announce() {
  if (epoch_ == 0) return;
  const wire::LinkState state{epoch_, static_cast<uint16_t>(index_), state_, chunks_sent_};
  session_.line().send(
      state, active() ? std::as_bytes(std::span(station_->endpoint().address())) : wire::Bytes{});
}

void Link::on_state(const wire::LinkState& state, wire::Bytes address) {
  const bool open = state.state == State::open;
  if (!open && state.epoch > their_close_.epoch) their_close_ = state;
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
  try {
    const auto held = lane_.hold();
    route_.peer = station_->endpoint().resolve(their_address_);
  } catch (const Error& error) {
    return fail(error.what());
  }
  if (!leads()) return come_up();  // the lead vouches for the path
  phase_ = Phase::probing;
  progress_at = session_.now();
  if (pinged_ || session_.terms().leader) session_.control().greet(*this, pinged_);
}

void Link::on_frame(const wire::Frame& frame) {
  if (frame.epoch != epoch_ || !active() || !leads()) return;
  path_.heard_at = session_.now();
  const bool ping = (frame.flags & wire::Frame::ping) != 0;
  const bool pong = (frame.flags & wire::Frame::pong) != 0;
  if (phase_ == Phase::offered) {
    pinged_ = true;
    return;
  }
  // A bare ping shows only that one direction works.
  if (phase_ == Phase::probing && (pong || !ping)) come_up();
  if (ping) session_.control().greet(*this, true);
}

void Link::come_up() {
  phase_ = Phase::up;
  exposed_ = true;
  pace = 1;
  progress_at = session_.now();
  session_.on_link_up(*this);
}

void Link::fail(std::string why) {
  if (!active()) return;
  failure_ = std::move(why);
  take_down(State::failed);
}

void Link::take_down(State cause) {
  if (!active()) return;
  phase_ = Phase::draining;
  state_ = cause;
  judged_ = false;
  drained_by_ = session_.now() + drain_time;
  lane_.withdraw(route_);
  chunks_sent_ = route_.chunks_sent;
  announce();
  session_.resources().needs_tending = true;
}

void Link::on_fenced(uint32_t epoch) {
  if (epoch == epoch_) take_down(State::followed);
}

bool Link::nothing_can_arrive() const {
  if (!exposed_ || !station_->is_open()) return true;
  if (their_close_.epoch == epoch_ && chunks_landed_ == their_close_.chunks_sent) return true;
  // A peer that we gave up on may yet wake, and write wherever it holds a grant.
  return session_.failed() && (session_.terms().tagged || session_.exposed_parts == 0);
}

bool Link::quiet() const {
  return phase_ == Phase::draining && chunks_out_ == 0 && nothing_can_arrive();
}

void Link::drain(Time now) {
  // The peer began a round and ended it without us. It waits to hear that we know.
  if (phase_ == Phase::idle && invited() && theirs_.state != State::open) {
    epoch_ = theirs_.epoch;
    state_ = State::followed;
    chunks_sent_ = 0;
    announce();
  }
  if (phase_ != Phase::draining) return;
  if (!station_->shared() || (overdue(now) && !quiet())) path_.rail.retire(*station_, now);
  if (!station_->shared() && station_->is_open()) return;

  // Cancelled any sooner, a receive could leave its message stranded in the provider.
  if (!cancelled_ && station_->is_open() && nothing_can_arrive()) {
    lane_.cancel_receives(route_);
    cancelled_ = true;
  }
  if (!quiet()) return;
  for (Op& frame : route_.posted) {
    station_->adopt(frame);
    --frames_out_;
  }
  if (frames_out_ == 0) settle();
}

void Link::settle() {
  std::erase(station_->routes, &route_);
  if (station_->clogged()) path_.rail.retire(*station_, session_.now());
  station_ = nullptr;
  phase_ = Phase::idle;
  if (std::exchange(exposed_, false)) session_.on_link_fenced(*this);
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

FrameOp* Link::take_frame() {
  return frames_out_ < most_frames_out ? station_->take_frame() : nullptr;
}

void Link::submit(FrameOp& frame) {
  ++frames_out_;
  lane_.submit(frame, route_);
}

void Link::submit(Chunk& chunk, std::byte* buffer, const Region* region) {
  if (chunk.size == 0) {
    station_->use_scratch(chunk);
  } else {
    chunk.data = buffer + chunk.offset;
    chunk.descriptor = region->descriptor(lane_);
  }
  chunk.busy = true;
  ++chunks_out_;
  bytes_out_ += chunk.size;
  receives_out_ += chunk.receives();
  lane_.submit(chunk, route_);
}

void Link::on_op_ended(const Op& op, Event::Type type) {
  if (op.kind == Op::Kind::frame_out) {
    --frames_out_;
  } else {
    --chunks_out_;
    bytes_out_ -= op.size;
    receives_out_ -= op.receives();
  }
  if (type != Event::Type::failed || !active()) return;
  ++path_.rail.counters.errors;
  fail(route_.failure);
}

size_t Link::unconfirmed_bytes() const {
  size_t sum = 0;
  for (const Chunk& chunk : unconfirmed) sum += chunk.size;
  return sum;
}

void Link::on_chunk_landed() {
  ++chunks_landed_;
  path_.heard_at = session_.now();
}

}  // namespace weft
