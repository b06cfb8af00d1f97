// What is known of one path: its round trip, its rate, and when bytes last moved on it. Timeouts,
// credit, the choice of links, the number of flows and every verdict on the path come from here.
#pragma once

#include <algorithm>

#include "base/clock.h"
#include "link/chunk.h"

namespace weft {

// The device's lock guards it.
class PathEstimate {
 public:
  // Bytes that were delivered while the path had enough to do to show its rate, and that time.
  struct Throughput {
    uint64_t bytes = 0;
    Time time{};

    double rate() const { return static_cast<double>(bytes) / in_seconds(time); }
    Throughput since(const Throughput& then) const {
      return {bytes - then.bytes, time - then.time};
    }
  };

  // Timing costs a reading of the clock, so a path is `timed` only if anything depends on its rate.
  // A `local` one has no wire.
  PathEstimate(const AwakeClock& clock, bool timed, bool local)
      : clock_(clock), timed_(timed), local_(local) {}

  // The least that has been seen, which is that of the wire without its queues.
  Time round_trip() const { return local_ || least_ == Time::max() ? Time{} : least_; }
  // `base`, and the time that a few exchanges take with the queues as they are.
  Time timeout(Time base) const { return base + std::min<Time>(4 * smoothed_, 30s); }
  // Whether the round trip is so short that the CPU, and not the wire, sets the pace.
  bool is_near() const { return round_trip() < near; }
  // Whether copying so many bytes takes less time than waiting for a word from the peer.
  bool favours_copying(size_t bytes) const { return round_trip() > near + Time(bytes / 32); }
  // Whether so many bytes take longer on the wire than it takes to hand them to the kernel.
  bool outlasts_a_call(size_t bytes) const { return !is_near() && bytes > bytes_in(3us); }
  // Nanoseconds a byte, or 0 until it is measured. A chunk that is overdue counts already.
  double pace() const { return pace_; }
  double present_pace() const;
  // The part of the pace that is spent behind other bytes, and not in crossing an idle path. It
  // falls at once and rises slowly, since a busy host makes it look higher than it is.
  double queueing_pace() const { return queueing_pace_; }
  const Throughput& throughput() const { return throughput_; }
  // The bytes that keep the path busy for a round trip.
  size_t window() const { return bytes_in(round_trip()); }
  size_t bytes_in(Time time) const {
    return static_cast<size_t>(static_cast<double>(time.count()) / least_pace());
  }
  // Bytes that were sent and are not yet confirmed.
  size_t load() const { return load_; }
  Time moved_at() const { return moved_at_; }

  void on_round_trip(Time least, Time smoothed) {
    least_ = std::min(least_, least);
    smoothed_ = smoothed;
  }
  void on_moved() { moved_at_ = clock_.now(); }
  // By TCP, which tells of progress long before a chunk has crossed a slow link.
  void on_acknowledged(uint64_t bytes) {
    acknowledged_ += bytes;
    on_moved();
  }
  // TCP has bytes that it has yet to get across.
  void on_backlog() { backlog_at_ = clock_.now(); }
  void on_sent(const Chunk& chunk) {
    load_ += chunk.size;
    if (timed_ && sample_.chunk == nullptr) consider_timing(chunk);
  }
  void on_concluded(const Chunk& chunk, bool arrived) {
    load_ -= chunk.size;
    if (arrived) confirmed_ += chunk.size;
    if (sample_.chunk == &chunk) end_timing(arrived);
  }
  // Call it at each check of the peer.
  void check();
  // One bad sample must not keep a path idle for ever.
  void fade() { pace_ *= 0.98; }
  // The path has joined anew, and may have changed.
  void forget();

 private:
  // The path's deliveries are timed from the moment that one chunk is sent until it is confirmed.
  struct Sample {
    const Chunk* chunk = nullptr;
    size_t load = 0;  // its own bytes and those ahead of it
    Time from{};
    Time from_tick{};  // the same on the coarse clock, which is cheaper to read
    uint64_t confirmed = 0;
    uint64_t acknowledged = 0;
    bool counts_bytes = false;  // it has taken so long that TCP's counts are used in its place
  };

  static constexpr Time near = 25us;

  // A path that has not been loaded yet may be as fast as 10 Gbit/s.
  double least_pace() const { return pace_ > 0 ? std::min(pace_, 0.8) : 0.8; }
  void consider_timing(const Chunk& chunk);
  void end_timing(bool arrived);
  void add_sample(uint64_t bytes, Time time);

  const AwakeClock& clock_;
  const bool timed_;
  const bool local_;
  Time least_ = Time::max();
  Time smoothed_{};
  double pace_ = 0;
  double queueing_pace_ = 0;
  Throughput throughput_;
  size_t load_ = 0;
  uint64_t confirmed_ = 0;
  uint64_t acknowledged_ = 0;
  Time moved_at_{};
  Time backlog_at_{};
  Sample sample_;
};

}  // namespace weft
