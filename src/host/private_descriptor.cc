#include "host/private_descriptor.h"

#include <pthread.h>
#include <unistd.h>

#include <mutex>
#include <unordered_set>

namespace weft {
namespace {

constinit std::mutex fork_mutex;
// The descriptors that a child closes, or null for none. It is on the heap, since threads may use
// it while the process exits.
constinit std::unordered_set<int>* noted = nullptr;

void close_noted() {
  if (noted != nullptr) {
    for (const int number : *noted) close(number);
  }
  delete std::exchange(noted, nullptr);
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
  if (number < 0) return;
  if (noted == nullptr) noted = new std::unordered_set<int>;
  noted->insert(number);
  number_ = number;
}

PrivateDescriptor::~PrivateDescriptor() {
  if (number_ < 0) return;
  const std::lock_guard lock(fork_mutex);
  if (noted == nullptr || noted->erase(number_) == 0) return;
  close(number_);
  if (noted->empty()) delete std::exchange(noted, nullptr);
}

}  // namespace weft
