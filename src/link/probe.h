// The frames with which a lead link is tried before it carries anything else.
//
// An empty frame shows the peer that small packets cross. Padded frames follow, of which the last
// asks for an answer. There is only one, unless the path has to show its speed again.
#pragma once

#include <algorithm>
#include <optional>

#include "base/clock.h"
#include "wire/frame.h"

namespace weft {

class Probe {
 public:
  struct Frame {
    size_t size;
    uint16_t flags;
  };

  explicit Probe(size_t trial_bytes = 0)
      : is_trial_(trial_bytes > 0), bytes_left_(std::max(trial_bytes, usual_padding)) {}

  // A trial has a second for its bytes, and the round trips that TCP's slow start needs for them.
  void start(Time now, Time round_trip) {
    step_ = Step::greeting;
    started_at_ = now;
    trial_time_ = 1s + 12 * round_trip;
  }
  bool started() const { return step_ != Step::unstarted; }
  bool has_frames() const { return step_ == Step::greeting || step_ == Step::padding; }
  Frame take_frame(size_t frame_size) {
    if (std::exchange(step_, Step::padding) == Step::greeting) return {sizeof(wire::Frame), 0};
    const size_t size = std::clamp(bytes_left_, sizeof(wire::Frame), frame_size);
    bytes_left_ -= is_trial_ ? std::min(bytes_left_, size) : bytes_left_;
    if (bytes_left_ > 0) return {size, wire::Frame::padded};
    step_ = Step::awaiting_answer;
    return {size, wire::Frame::padded | wire::Frame::ping};
  }

  void on_frame() { heard_ = true; }
  // Whether any frame of the peer's has arrived.
  bool heard() const { return heard_; }
  bool awaits_answer() const { return step_ == Step::awaiting_answer; }
  bool is_too_slow(Time now) const { return is_trial_ && now - started_at_ > trial_time_; }
  // What an answer at this moment says of the path, if anything.
  std::optional<Time> round_trip(Time now) const {
    return is_trial_ ? std::nullopt : std::optional(now - started_at_);
  }

 private:
  enum class Step : uint8_t { unstarted, greeting, padding, awaiting_answer };

  // More than a jumbo frame, so that a link which loses large packets never comes up.
  static constexpr size_t usual_padding = 10 << 10;

  Step step_ = Step::unstarted;
  bool heard_ = false;
  bool is_trial_;
  size_t bytes_left_;
  Time started_at_{};
  Time trial_time_{};
};

}  // namespace weft
