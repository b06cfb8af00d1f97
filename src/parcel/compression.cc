#include "parcel/compression.h"

namespace weft {
namespace {

constexpr double least_speedup = 1.05;
// No tensor shrinks to less, but for one that is mostly zeros.
constexpr double best_share = 0.3;
// Restoring a byte takes this part of the time that compressing it does.
constexpr double restoring_share = 0.5;
// Nanoseconds for a byte through the kernel and back, on the thread that also codes.
constexpr double socket_cost = 0.35;
constexpr unsigned longest_backoff = 16;
constexpr Time counting_interval = 200ms;

}  // namespace

// A thread that loses its CPU in the middle says nothing about the codec, so a cost rises slowly.
size_t TimedCodec::compress(wire::Bytes piece, Effort effort, std::span<std::byte> out,
                            const Peer& peer) {
  const Time start = peer.clock().read_source();
  const size_t size = codec_.compress(piece, effort, out);
  if (size == 0 || piece.size() < piece_size(peer.agreement()) / 2) return size;
  const double taken = static_cast<double>((peer.clock().read_source() - start).count());
  double& cost = costs_.at(static_cast<size_t>(effort));
  const double sample = (1 + restoring_share) * taken / static_cast<double>(piece.size());
  cost += (std::min(sample, 2 * cost + 0.01) - cost) / 32;
  return size;
}

void TimedCodec::fade() {
  for (size_t effort = 0; effort < costs_.size(); ++effort) {
    costs_[effort] -= std::max(costs_[effort] - usual_costs[effort], 0.0) / 4096;
  }
}

Compression::Pace Compression::pace() const {
  double rate = 0;
  double queueing_rate = 0;
  for (const Link* lead : peer_.leads()) {
    const PathEstimate& estimate = lead->path().estimate;
    if (!lead->up()) continue;
    if (lead->path().pair.local || estimate.queueing_pace() == 0) return {};
    rate += 1 / estimate.pace();
    queueing_rate += 1 / std::min(estimate.queueing_pace(), estimate.pace());
  }
  return rate > 0 ? Pace{1 / rate, 1 / queueing_rate} : Pace{};
}

// The wire and the CPU work side by side, except on a message's first piece. A rank that has
// workers gives them the sockets once NCCL's thread is full.
double Compression::time_per_byte(const Pace& pace, Effort effort, double share,
                                  size_t size) const {
  const double cost = codec_.cost(effort);
  const double cpu = sharers_ * (cost + (peer_.tuning().workers > 0 ? 0 : share * socket_cost));
  const auto lone_bytes = static_cast<double>(piece_size(peer_.agreement()));
  double ahead = static_cast<double>(size);
  for (const Link* lead : peer_.leads()) ahead += static_cast<double>(lead->path().estimate.load());
  return pace.whole - pace.queueing + std::max(share * pace.queueing, cpu) +
         cost * std::min(lone_bytes / ahead, 1.0);
}

Effort Compression::weigh(wire::Bytes message) {
  const bool forced = peer_.tuning().compress == Choice::on;
  if (!peer_.agreement().has_parcels) return Effort::none;
  const Pace known = pace();
  const auto time = [&](Effort effort, double share) {
    return time_per_byte(known, effort, share, message.size());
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
  return dense < fast ? Effort::dense : Effort::fast;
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
