#include "parcel/compression.h"

namespace weft {
namespace {

constexpr double least_speedup = 1.05;
// No tensor shrinks to less, but for one that is mostly zeros.
constexpr double best_share = 0.3;
// Restoring a byte takes this part of the time that compressing it does.
constexpr double restoring_share = 0.5;
// Nanoseconds for a byte through the kernel and back, on the thread that also codes.
constexpr double socket_cost = 0.5;
// The same where workers have the sockets, and that thread only hands them their chunks.
constexpr double handing_cost = 0.1;
// A thread that is busier than this keeps the wire waiting now and then.
constexpr double most_cpu_share = 0.7;
// With less than this to send, handing it to a worker takes longer than it saves.
constexpr size_t least_stream = 1 << 20;
// Dense coding gains a tenth over fast coding, and loses more than half where the CPU falls behind.
constexpr double dense_margin = 1.5;
constexpr unsigned longest_backoff = 16;
constexpr Time counting_interval = 200ms;

}  // namespace

// A thread that loses its CPU in the middle says nothing about the codec, so a cost rises slowly.
size_t TimedCodec::compress(wire::Bytes piece, Effort effort, std::span<std::byte> out,
                            wire::Bytes next, const Peer& peer) {
  const Time start = peer.clock().read_source();
  const size_t size = codec_.compress(piece, effort, out, next);
  const auto taken =
      duration_cast<Time>((1 + restoring_share) * (peer.clock().read_source() - start));
  spent_ += taken;
  if (size == 0 || piece.size() < piece_size(peer.agreement()) / 2) return size;
  double& cost = costs_.at(static_cast<size_t>(effort));
  const double sample = static_cast<double>(taken.count()) / static_cast<double>(piece.size());
  cost += (std::min(sample, 2 * cost + 0.01) - cost) / 32;
  return size;
}

bool TimedCodec::decompress(wire::Bytes compressed, std::span<std::byte> piece, const Peer& peer) {
  const Time start = peer.clock().read_source();
  const bool is_valid = codec_.decompress(compressed, piece);
  spent_ += duration_cast<Time>((1 + 1 / restoring_share) * (peer.clock().read_source() - start));
  return is_valid;
}

void TimedCodec::fade() {
  for (size_t effort = 0; effort < costs_.size(); ++effort) {
    costs_[effort] -= std::max(costs_[effort] - usual_costs[effort], 0.0) / 4096;
  }
}

// The paths carry their loads side by side.
void Compression::update_ceiling() {
  PathEstimate::Throughput loaded;
  double megabits = 0;
  bool all_are_rated = true;
  for (const Link* lead : peer_.leads()) {
    if (!lead->up()) continue;
    const PathEstimate::Throughput& own = lead->path().estimate.throughput();
    loaded = {loaded.bytes + own.bytes, std::max(loaded.time, own.time)};
    const uint64_t speed = lead->path().rail.nic().place.megabits_per_second;
    megabits += static_cast<double>(speed);
    all_are_rated &= speed > 0;
  }
  const double rated = all_are_rated && megabits > 0 ? sharers_ * 8000 / megabits : 0;
  ceiling_.update(loaded, codec_.spent(), rated);
}

// For a message of this size, which waits for one round trip at most.
Compression::Pace Compression::pace(size_t size) const {
  double rate = 0;
  double queueing_rate = 0;
  Time round_trip{};
  size_t ahead = size;
  bool has_workers = true;
  for (const Link* lead : peer_.leads()) {
    const PathEstimate& estimate = lead->path().estimate;
    if (!lead->up()) continue;
    if (lead->path().pair.local || estimate.queueing_pace() == 0) return {};
    round_trip = std::max(round_trip, estimate.round_trip());
    ahead += estimate.load();
    has_workers &= lead->path().pair.worker_links > 0;
    rate += 1 / estimate.pace();
    queueing_rate += 1 / std::min(estimate.queueing_pace(), estimate.pace());
  }
  if (rate == 0) return {};
  const double queueing = std::min(1 / queueing_rate, ceiling_.value());
  const double crossing = static_cast<double>(round_trip.count()) / static_cast<double>(size);
  return {queueing + std::min(1 / rate - 1 / queueing_rate, crossing), queueing, ahead,
          has_workers && (ahead >= least_stream || peer_.uses_workers())};
}

double Compression::cpu_per_byte(Effort effort, double share, bool has_workers) const {
  return sharers_ * (effort == Effort::dense ? dense_margin : 1) *
         (codec_.cost(effort) + share * (has_workers ? handing_cost : socket_cost));
}

// The wire and the CPU work side by side, except on a message's first piece.
double Compression::time_per_byte(const Pace& pace, Effort effort, double share) const {
  const double cost = codec_.cost(effort);
  const double cpu = cpu_per_byte(effort, share, pace.has_workers);
  const auto lone_bytes = static_cast<double>(piece_size(peer_.agreement()));
  return pace.whole - pace.queueing + std::max(share * pace.queueing, cpu) +
         cost * std::min(lone_bytes / static_cast<double>(pace.ahead), 1.0);
}

Effort Compression::weigh(wire::Bytes message) {
  const bool forced = peer_.tuning().compress == Choice::on;
  if (!peer_.agreement().has_parcels) return Effort::none;
  update_ceiling();
  const Pace known = pace(message.size());
  const auto time = [&](Effort effort, double share) {
    return time_per_byte(known, effort, share);
  };
  codec_.fade();
  if (!forced && least_speedup * time(Effort::fast, best_share) >= known.whole) return Effort::none;
  if (!forced && to_skip_ > 0) return --to_skip_, Effort::none;

  const Plan plan = make_plan(message);
  const double fast = time(Effort::fast, plan.share(Effort::fast));
  const double dense = time(Effort::dense, plan.share(Effort::dense));
  if (!forced && least_speedup * std::min(fast, dense) >= known.whole) {
    to_skip_ = backoff_ = std::min(2 * backoff_ + 1, longest_backoff);
    return Effort::none;
  }
  backoff_ = 0;
  const Effort effort = dense < fast ? Effort::dense : Effort::fast;
  const double share = plan.share(effort);
  if (known.has_workers && known.ahead >= least_stream &&
      cpu_per_byte(effort, share, false) > most_cpu_share * share * known.queueing) {
    peer_.want_workers();
  }
  return effort;
}

void Compression::check(Time now) {
  if (now - counted_at_ < counting_interval) return;
  counted_at_ = now;
  uint64_t own = 0;
  uint64_t all = 0;
  for (const Link* lead : peer_.leads()) own += lead->path().sent_bytes;
  for (const Rail& rail : peer_.rails()) all += rail.sent_bytes();
  const uint64_t own_before = std::exchange(own_bytes_, own);
  const auto sent = static_cast<double>(all - std::exchange(all_bytes_, all));
  if (own > own_before) sharers_ = std::max(sent / static_cast<double>(own - own_before), 1.0);
}

}  // namespace weft
