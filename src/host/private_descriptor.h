// Descriptors that a child process does not keep, even if it never calls exec. A child that held
// its parent's sockets would hide the parent's death from the peers, and keep its ports taken.
#pragma once

#include <sys/types.h>

#include <utility>

namespace weft {

// While it lives, no thread can fork.
class ForkLock {
 public:
  ForkLock();
  ForkLock(const ForkLock&) = delete;
  ~ForkLock();
};

class PrivateDescriptor {
 public:
  PrivateDescriptor() = default;
  // `open` makes the descriptor, or returns -1. No fork can come between that and our noting it.
  template <class Open>
  explicit PrivateDescriptor(Open open) {
    const ForkLock forks;
    note(open());
  }
  // For a descriptor that a library has just made, and will close itself.
  PrivateDescriptor(int borrowed, const ForkLock& forks);
  PrivateDescriptor(PrivateDescriptor&& other) noexcept { swap(other); }
  PrivateDescriptor& operator=(PrivateDescriptor other) noexcept {
    swap(other);
    return *this;
  }
  ~PrivateDescriptor();

  int get() const { return number_; }
  explicit operator bool() const { return number_ >= 0; }
  // False once the library has closed a borrowed descriptor, whatever has its number by then.
  bool is_open() const;

 private:
  void note(int number);
  void swap(PrivateDescriptor& other) noexcept {
    std::swap(number_, other.number_);
    std::swap(inode_, other.inode_);
    std::swap(borrowed_, other.borrowed_);
  }

  int number_ = -1;
  ino_t inode_ = 0;
  bool borrowed_ = false;
};

}  // namespace weft
