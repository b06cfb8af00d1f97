#include "host/private_descriptor.h"

#include <pthread.h>
#include <unistd.h>

#include <mutex>

namespace weft {
namespace {

// The descriptors that a child closes. The list has no destructor, since threads may use it while
// the process exits.
struct Noted {
  int number;
  Noted* next;
};

constinit std::mutex fork_mutex;
constinit Noted* noted = nullptr;

void close_noted() {
  for (const Noted* entry = std::exchange(noted, nullptr); entry != nullptr; entry = entry->next) {
    close(entry->number);
  }
  fork_mutex.unlock();
}

}  // namespace

void PrivateDescriptor::hold_forks() {
  [[maybe_unused]] static const int registered =
      pthread_atfork([] { fork_mutex.lock(); }, [] { fork_mutex.unlock(); }, close_noted);
  fork_mutex.lock();
}

void PrivateDescriptor::adopt(int number) {
  const std::lock_guard lock(fork_mutex, std::adopt_lock);
  if (number >= 0) noted = new Noted{number, noted};
  number_ = number;
}

PrivateDescriptor::~PrivateDescriptor() {
  if (number_ < 0) return;
  const std::lock_guard lock(fork_mutex);
  for (Noted** entry = &noted; *entry != nullptr; entry = &(*entry)->next) {
    if ((*entry)->number != number_) continue;
    delete std::exchange(*entry, (*entry)->next);
    close(number_);
    return;
  }
}

}  // namespace weft
