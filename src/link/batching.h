// When records leave.
//
// Posting a request only writes records; `test` sends them, so all that NCCL posts in one pass of
// its loop shares a frame and a doorbell. With a NIC, a request that is likely to be the only one
// of its pass goes at once. Where the CPU moves the bytes, a frame holds up NCCL's thread at both
// ends for as long as 32 KiB of data would, so records wait longer.
#pragma once

#include <algorithm>
#include <cstdint>
#include <utility>

#include "base/clock.h"

namespace weft {

enum class Due {
  now,        // at the next `test`
  when_idle,  // the peer will want it, but has other work meanwhile
  any_time,   // nobody waits for it, so it goes with the next frame or tick
};

// One for each device, whose lock guards it.
class Batching {
 public:
  explicit Batching(bool costly_frames) : costly_frames_(costly_frames) {}

  // Whether a frame is cheap enough to send as soon as a poll has given cause for one.
  bool sends_after_poll() const { return !costly_frames_; }

  // Counts a request that NCCL has posted, and says whether to send it without waiting for others.
  // A send goes at once if it is this pass's first, and the previous pass with a send had only one.
  // Likewise for receives.
  bool goes_alone(bool is_send) {
    Posts& posts = posts_[is_send];
    if (std::exchange(posts.pass, passes_) != passes_) {
      return !std::exchange(posts.several, false) && !costly_frames_;
    }
    posts.several = true;
    return false;
  }
  // NCCL has tested a request that is not done, so it has no more to post.
  void end_pass() { ++passes_; }

  // Time is counted in polls here, because reading a clock would cost more than a poll.
  // An idle one takes about a microsecond, and records may wait for an eighth of a round trip.
  uint64_t deadline(Due due, Time round_trip) const {
    if (due != Due::when_idle || !costly_frames_) return polls_;
    return polls_ + idle_poll * std::clamp<uint64_t>(round_trip / 8us, 48, 400);
  }
  uint64_t polls() const { return polls_; }
  bool has_passed(uint64_t deadline) const { return deadline <= polls_; }
  void count_poll(bool found_work) { polls_ += found_work ? 1 : idle_poll; }

  // A small message or a grant was written, or a receive was filled.
  void note_news() { ++news_; }
  // After such news, a `test` that would be slow first lets NCCL visit its other requests, to
  // collect what is done and to post what can share the frame. `seen` is kept for each request.
  bool should_yield(uint32_t& seen) const {
    return costly_frames_ && std::exchange(seen, news_) != news_;
  }

 private:
  struct Posts {
    uint32_t pass = 0;  // the last that had one
    bool several = false;
  };

  static constexpr uint64_t idle_poll = 4;

  const bool costly_frames_;
  uint64_t polls_ = 0;
  uint32_t news_ = 0;
  uint32_t passes_ = 1;
  Posts posts_[2];  // receives, and sends
};

}  // namespace weft
