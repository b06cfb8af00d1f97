// A mutex for a thread that polls: it could otherwise keep everyone else out for ever, by taking
// the lock again before a waiter has woken. Without contention it costs one atomic operation each
// way, and no call.
#pragma once

#include <atomic>
#include <chrono>
#include <thread>

namespace weft {

class PoliteMutex {
 public:
  // For pollers. It fails while anyone waits.
  bool try_lock() {
    int free = 0;
    return state_.compare_exchange_strong(free, held, std::memory_order_acquire);
  }

  void lock() {
    if (!try_lock()) wait_for_lock();
  }

  bool try_lock_for(std::chrono::microseconds patience) {
    if (try_lock()) return true;
    const auto deadline = std::chrono::steady_clock::now() + patience;
    state_ += waiter;
    bool locked = false;
    while (!(locked = take()) && std::chrono::steady_clock::now() < deadline) {
      std::this_thread::yield();
    }
    state_ -= waiter;
    return locked;
  }

  void unlock() {
    if (state_.fetch_sub(held) != held) wake_waiter();
  }

 private:
  // The state is `held` or 0, plus `waiter` for each thread that waits.
  static constexpr int held = 1;
  static constexpr int waiter = 2;

  bool take() { return (state_.fetch_or(held, std::memory_order_acquire) & held) == 0; }

  [[gnu::noinline]] void wait_for_lock() {
    state_ += waiter;
    while (!take()) state_.wait(state_ | held);
    state_ -= waiter;
  }

  [[gnu::noinline]] void wake_waiter() { state_.notify_one(); }

  std::atomic<int> state_ = 0;
};

}  // namespace weft
