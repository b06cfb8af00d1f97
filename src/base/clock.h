// The time by which peers are judged.
#pragma once

#include <algorithm>
#include <chrono>

namespace weft {

using namespace std::chrono_literals;

using SteadyClock = std::chrono::steady_clock;
using Time = std::chrono::nanoseconds;

inline Time steady_time() { return SteadyClock::now().time_since_epoch(); }
inline double in_seconds(Time time) { return std::chrono::duration<double>(time).count(); }

// Counts only the time in which its owner was running: a long gap between two ticks, as when the
// job was suspended, counts as a short one.
class AwakeClock {
 public:
  using Source = Time (*)();

  explicit AwakeClock(Source source = steady_time) : source_(source), last_(source()) {}

  // The time of the last tick.
  Time now() const { return now_; }
  // The source's own time, for measuring short spans. Any thread may call it.
  Time read_source() const { return source_(); }

  Time tick() {
    const Time real = source_();
    now_ += std::min(real - last_, longest_gap);
    last_ = real;
    return now_;
  }

 private:
  static constexpr Time longest_gap = 100ms;

  const Source source_;
  Time last_;
  Time now_ = 24h;  // so that a time of zero is long ago
};

}  // namespace weft
