// When a group's calls do work, and when its puts wait for more.
//
// In each pass of its loop NCCL tests every open request, takes new operations from the GPU, and
// calls `progress`. Up to version 2.30 it takes only one for each rank in a pass, so a kernel's
// burst of puts takes hundreds of passes. They have to be cheap, and where each frame costs a call
// of the kernel, the puts have to share frames, and copies from the GPU.
#pragma once

#include <atomic>
#include <utility>

#include "onesided/operation.h"

namespace weft {

// Any thread may call `should_work_for`. The device's lock guards the rest.
class PutBatching {
 public:
  PutBatching(bool costly_frames, unsigned ranks) : costly_frames_(costly_frames), ranks_(ranks) {}

  // Counts a put, and says whether it waits for the next.
  bool holds_back(size_t size) {
    progress_calls_ = 0;
    held_bytes_ += size + weight_of_a_put;
    if (!costly_frames_ || held_bytes_ >= most_held) held_bytes_ = 0;
    return held_bytes_ > 0;
  }
  void on_started(onesided::Operation& operation) {
    operation.tested_at = stamp();
    if (held_bytes_ > 0) next_stamp();
  }

  // Whether a whole pass has gone by since the last test of this request, with no work done and no
  // put held back.
  bool should_work_for(onesided::Operation& operation) const {
    const uint32_t now = stamp();
    return std::exchange(operation.tested_at, now) == now;
  }
  // NCCL may call `progress` once for each rank in a pass.
  bool should_progress() { return held_bytes_ == 0 || ++progress_calls_ > ranks_; }

  void on_work(onesided::Operation* tested = nullptr) {
    held_bytes_ = 0;
    next_stamp();
    if (tested != nullptr) tested->tested_at = stamp();
  }

 private:
  // The first batch of a burst is on its way while NCCL hands over the next.
  static constexpr size_t most_held = 256 << 10;
  static constexpr size_t weight_of_a_put = 1 << 10;

  uint32_t stamp() const { return stamp_.load(std::memory_order_relaxed); }
  void next_stamp() { stamp_.store(stamp() + 1, std::memory_order_relaxed); }

  const bool costly_frames_;
  const unsigned ranks_;
  std::atomic<uint32_t> stamp_ = 0;
  size_t held_bytes_ = 0;
  unsigned progress_calls_ = 0;  // since the last put
};

}  // namespace weft
