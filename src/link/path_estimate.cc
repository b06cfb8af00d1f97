#include "link/path_estimate.h"

namespace weft {
namespace {

// The time of a smaller load is mostly latency, and says nothing about the path's rate, unless the
// path is so slow that the load takes `telling_time` even so.
constexpr size_t telling_load = 128 << 10;
constexpr Time telling_time = 50ms;
constexpr Time longest_tick = 25ms;
constexpr Time longest_sample = 250ms;

double pace_of(size_t bytes, Time time) {
  return static_cast<double>(time.count()) / static_cast<double>(bytes);
}

}  // namespace

double PathEstimate::present_pace() const {
  if (sample_.chunk == nullptr) return pace_;
  return std::max(pace_, pace_of(sample_.load, clock_.now() - sample_.from_tick - longest_tick));
}

void PathEstimate::consider_timing(const Chunk& chunk) {
  if (load_ < telling_load && (chunk.small || pace_ <= pace_of(load_, telling_time))) return;
  sample_ = {&chunk, load_, clock_.read_source(), clock_.now(), confirmed_, acknowledged_};
}

void PathEstimate::end_timing(bool arrived) {
  if (arrived && !sample_.counts_bytes) {
    add_sample(confirmed_ - sample_.confirmed, clock_.read_source() - sample_.from);
  }
  sample_.chunk = nullptr;
}

// Confirmations may come over another path, which is slow or dead. Once TCP has got all the bytes
// across, the wait for them says nothing about this one.
void PathEstimate::check() {
  const Time now = clock_.now();
  if (sample_.chunk == nullptr || acknowledged_ == 0) return;
  const Time backlog_until = std::max(backlog_at_, sample_.from_tick);
  const uint64_t bytes = acknowledged_ - sample_.acknowledged;
  if (now - backlog_until > timeout(2 * longest_tick)) {
    if (bytes >= sample_.load / 2)
      add_sample(bytes, backlog_until - sample_.from_tick + longest_tick);
  } else if (now - sample_.from_tick >= timeout(longest_sample) && bytes > 0) {
    add_sample(bytes, clock_.read_source() - sample_.from);
  } else {
    return;
  }
  sample_.from = clock_.read_source();
  sample_.from_tick = now;
  sample_.acknowledged = acknowledged_;
  sample_.counts_bytes = true;
}

void PathEstimate::add_sample(uint64_t bytes, Time time) {
  if (bytes == 0 || time <= Time{}) return;
  const double pace = pace_of(bytes, time);
  const Time queueing = time - (sample_.counts_bytes ? Time{} : std::min(time, round_trip()));
  const double change = pace_of(bytes, queueing) - queueing_pace_;
  queueing_pace_ +=
      change < 0 || pace_ == 0 ? change / 2 : std::min(change, 4 * queueing_pace_ + 1) / 8;
  pace_ = pace_ > 0 ? pace_ + (pace - pace_) / 4 : pace;
  if (sample_.load < telling_load && time < telling_time + 2 * round_trip()) return;
  throughput_.bytes += bytes;
  throughput_.time += time;
}

void PathEstimate::forget() {
  least_ = Time::max();
  pace_ = queueing_pace_ = 0;
}

}  // namespace weft
