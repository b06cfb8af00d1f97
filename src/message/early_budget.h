// Bounds the small messages that a receiver has to keep. One that was sent in the stream ahead of
// its grant counts against this budget for its peer, until the grant arrives.
#pragma once

#include <algorithm>

#include "wire/agreement.h"

namespace weft {

class EarlyBudget {
 public:
  static constexpr size_t largest = 1 << 20;

  // Where the receiver gives credit for parcels, the budget follows that.
  static size_t limit(const Agreement& agreement, size_t credit) {
    if (!agreement.has_parcels) return largest;
    return std::min(largest, weight(agreement.early_limit) + credit / 4);
  }
  static constexpr size_t weight(size_t message) { return message + 256; }

  void take(size_t message) { used_ += weight(message); }
  void give_back(size_t message) { used_ -= weight(message); }
  size_t used() const { return used_; }

 private:
  size_t used_ = 0;
};

}  // namespace weft
