// How much more memory the process may spend on one purpose, for all its peers.
#pragma once

#include <algorithm>
#include <atomic>
#include <utility>

namespace weft {

// Any thread may call it.
class MemoryBudget {
 public:
  // Some bytes of the budget, which return to it when this ends.
  class Share {
   public:
    Share(Share&& other) noexcept : budget_(other.budget_), size_(std::exchange(other.size_, 0)) {}
    ~Share() { budget_.free_ += size_; }

    size_t size() const { return size_; }

   private:
    friend class MemoryBudget;
    Share(MemoryBudget& budget, size_t size) : budget_(budget), size_(size) {}

    MemoryBudget& budget_;
    size_t size_;
  };

  explicit MemoryBudget(size_t whole) : whole_(whole), free_(whole) {}

  size_t whole() const { return whole_; }
  size_t used() const { return whole_ - free_; }

  // Up to `wanted` bytes, or none if that would be fewer than `least`. A peer that has `held` bytes
  // gets no more than leaves as much for the others, so one that has stopped cannot starve them.
  Share take(size_t least, size_t wanted, size_t held) {
    size_t free = free_.load(std::memory_order_relaxed);
    size_t size = 0;
    do {
      size = std::min(wanted, (free - std::min(free, held)) / 2);
      if (size < least) return {*this, 0};
    } while (!free_.compare_exchange_weak(free, free - size));
    return {*this, size};
  }

 private:
  const size_t whole_;
  std::atomic<size_t> free_;
};

}  // namespace weft
