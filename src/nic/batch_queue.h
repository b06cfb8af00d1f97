// Passes batches of items from one thread to another. Looking at an empty one takes no lock.
#pragma once

#include <atomic>
#include <mutex>
#include <span>
#include <thread>
#include <vector>

namespace weft {

template <class T>
class alignas(64) BatchQueue {
 public:
  BatchQueue() { items_.reserve(1024); }

  bool empty() const { return !filled_; }

  void put(std::span<const T> items) {
    const std::lock_guard lock(lock_);
    items_.insert(items_.end(), items.begin(), items.end());
    filled_ = true;
  }

  // Appends everything to `out`.
  void take(std::vector<T>& out) {
    if (empty()) return;
    const std::lock_guard lock(lock_);
    out.insert(out.end(), items_.begin(), items_.end());
    items_.clear();
    filled_.store(false, std::memory_order_relaxed);
  }

 private:
  // Held for a few instructions, where going to sleep would cost microseconds.
  struct SpinLock {
    void lock() {
      for (unsigned tries = 0; held.exchange(true, std::memory_order_acquire); ++tries) {
        if (tries > 100) std::this_thread::yield();
      }
    }
    void unlock() { held.store(false, std::memory_order_release); }

    std::atomic<bool> held = false;
  };

  SpinLock lock_;
  std::atomic<bool> filled_ = false;
  std::vector<T> items_;
};

}  // namespace weft
