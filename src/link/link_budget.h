// How many more bulk links the process may open. Each costs two descriptors.
#pragma once

#include <algorithm>
#include <atomic>

namespace weft {

// Any thread may call it. Devices that ask at the same moment may each get one link too many.
class LinkBudget {
 public:
  explicit LinkBudget(size_t links) : whole_(links) {}

  // The last part of the budget is kept for peers that hold few links.
  bool allows(size_t held) const {
    return used_ + std::min<size_t>(held, 9) * whole_ / 12 < whole_;
  }
  void change(size_t held_before, size_t held) {
    if (held != held_before) used_ += held - held_before;
  }
  // True the first time.
  bool report_shortage() { return !reported_.exchange(true); }

 private:
  const size_t whole_;
  std::atomic<size_t> used_ = 0;
  std::atomic<bool> reported_ = false;
};

}  // namespace weft
