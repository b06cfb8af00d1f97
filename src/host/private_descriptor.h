// The owner of a descriptor that a forked child does not keep, even if it never calls exec. A child
// that held its parent's sockets open would hide the parent's death from the peers.
#pragma once

#include <utility>

namespace weft {

class PrivateDescriptor {
 public:
  PrivateDescriptor() = default;
  // `open` makes the descriptor, or returns -1. No fork can come between that and our noting it.
  template <class Open>
  explicit PrivateDescriptor(Open open) {
    hold_forks();
    adopt(open());
  }
  PrivateDescriptor(PrivateDescriptor&& other) noexcept
      : number_(std::exchange(other.number_, -1)) {}
  PrivateDescriptor& operator=(PrivateDescriptor other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~PrivateDescriptor();

  int get() const { return number_; }
  explicit operator bool() const { return number_ >= 0; }

 private:
  static void hold_forks();
  void adopt(int number);

  int number_ = -1;
};

}  // namespace weft
