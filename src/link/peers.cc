#include "link/peers.h"

namespace weft {
namespace {

constexpr Time check_interval = 10ms;
// Idle peers take turns: each gets one check in so many.
constexpr uint64_t idle_turns = 8;

// Before a peer is given up on, for what it sent last. Other peers may keep the queues filled.
constexpr unsigned most_polls_to_drain = 64;

}  // namespace

Peers::Peers(Rails& rails, Services& services, AwakeClock& clock, const Settings& settings,
             const wire::Hello& hello, const std::string& nccl_values, Resources& resources)
    : rails_(rails),
      services_(services),
      clock_(clock),
      context_{settings, hello, nccl_values, clock, rails, resources},
      set_{RecordStream::Set(rails.tuning())},
      checked_at_(clock.now()) {}

Peer& Peers::peer_on(std::shared_ptr<Sideband> sideband, Identity guess) {
  const uint64_t token = sideband->token();
  auto found = peers_.find(token);
  if (found == peers_.end()) {
    auto peer = std::make_unique<Peer>(context_, set_, std::move(sideband), std::move(guess));
    services_.serve(*peer);
    found = peers_.emplace(token, std::move(peer)).first;
    found->second->request_tick();
    to_check_.reserve(peers_.bucket_count());  // the data path must not allocate
  }
  return *found->second;
}

void Peers::request_tick(uint64_t token) {
  if (const auto found = peers_.find(token); found != peers_.end()) found->second->request_tick();
}

// A frame without a peer's token is a stranger's, or late, and is dropped.
[[gnu::noinline]] void Peers::on_frame(wire::Bytes frame) {
  const auto header = wire::take<wire::Frame>(frame);
  const auto found = header ? peers_.find(header->token) : peers_.end();
  if (found != peers_.end()) found->second->on_frame(*header, frame);
}

// One ring for each poll, so that a poll costs the same however many peers are awaited.
bool Peers::read_next_ring() {
  List<RecordStream, AwaitsRing>& streams = set_.streams.awaiting_ring;
  RecordStream& stream = streams.front();
  if (!stream.awaits_ring()) {
    List<RecordStream, AwaitsRing>::remove(stream);
    return false;
  }
  streams.push_back(stream);
  return stream.read_ring();
}

// Closing an endpoint yields events, which let links settle, which lets others join: hence the
// loop.
[[gnu::noinline]] void Peers::tick() {
  for (bool closed = true; closed || !set_.due.empty();) {
    const Time now = clock_.tick();
    rails_.answer_calls();
    active_ |= rails_.poll(*this);
    const bool checks = now - checked_at_ >= check_interval;
    if (checks) choose_peers_to_check();
    tick_due(now);
    if (checks) check_peers(now);
    closed = rails_.tick(now);
  }
  send_all();
}

void Peers::tick_due(Time now) {
  List<Peer> due;
  for (List<Peer>* list : {&set_.due, &unsettled_}) {
    for (Peer& peer : *list) due.push_back(peer);
  }
  if (due.find([](const Peer& peer) { return peer.is_ending(); }) != nullptr) {
    for (unsigned polls = 0; polls < most_polls_to_drain && rails_.poll(*this);) ++polls;
  }
  while (!due.empty()) {
    Peer& peer = due.front();
    peer.unlink();
    const bool unsettled = peer.tick(now);
    if (peer.finished()) {
      of_departed_ += peer.totals();
      peers_.erase(peer.token());
    } else if (unsettled && !peer.linked()) {
      unsettled_.push_back(peer);
    }
  }
}

void Peers::choose_peers_to_check() {
  ++checks_;
  to_check_.clear();
  for (const auto& [token, peer] : peers_) {
    if ((token + checks_) % idle_turns != 0 && peer->is_idle()) continue;
    peer->request_tick();
    to_check_.push_back(token);
  }
}

void Peers::check_peers(Time now) {
  const Time elapsed = now - std::exchange(checked_at_, now);
  if (const std::string error = rails_.take_worker_error(); !error.empty()) {
    for (const auto& [token, peer] : peers_) peer->fail(Status::system_error, error);
  }
  bool waiting = false;
  for (const uint64_t token : to_check_) {
    const auto found = peers_.find(token);
    if (found != peers_.end()) waiting |= found->second->check(now, elapsed);
  }
  if (now - trimmed_at_ > idle_memory_timeout) {
    trimmed_at_ = now;
    set_.streams.memory.trim();
  }
  sampled_ += elapsed;
  if (waiting) waiting_ += elapsed;
}

void Peers::shut_down() {
  for (const auto& [token, peer] : peers_) peer->fail(Status::internal_error, "");
  rails_.close_all();
  tick();
}

DeviceReport Peers::report() const {
  const Tuning& tuning = rails_.tuning();
  DeviceReport report{.name = rails_.name(),
                      .sampled = sampled_,
                      .waiting = waiting_,
                      .totals = of_departed_,
                      .packing = Packing{tuning.compress, tuning.offer.seals != 0}};
  for (const Rail& rail : rails_) {
    if (rail.was_wanted()) report.rails.push_back(rail.report());
  }
  for (const auto& [token, peer] : peers_) {
    report.peers.push_back(peer->report());
    report.totals += peer->totals();
  }
  return report;
}

}  // namespace weft
