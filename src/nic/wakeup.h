// Wakes a thread that sleeps in poll, at the cost of a system call only when it does sleep.
#pragma once

#include <sys/eventfd.h>

#include <atomic>

#include "host/descriptor.h"

namespace weft {

class alignas(64) Wakeup {
 public:
  void wake() { eventfd_write(event_.get(), 1); }
  void wake_if_asleep() {
    if (asleep_ && asleep_.exchange(false)) wake();
  }

  // For the sleeper.
  int descriptor() const { return event_.get(); }
  void set_asleep(bool asleep) { asleep_ = asleep; }
  void reset() {
    eventfd_t count = 0;
    eventfd_read(event_.get(), &count);
  }

 private:
  Descriptor event_{eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), "make an eventfd"};
  std::atomic<bool> asleep_ = false;
};

}  // namespace weft
