#include "host/private_descriptor.h"

#include <fcntl.h>
#include <pthread.h>
#include <sys/stat.h>
#include <unistd.h>

#include <set>

namespace weft {
namespace {

using Noted = std::set<std::pair<int, ino_t>>;

// It is recursive because a descriptor may end while a ForkLock is held. A child cannot unlock such
// a mutex, so it makes a new one.
pthread_mutex_t fork_mutex = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
// The descriptors that a child closes, or null for none. It is on the heap, since threads may use
// it while the process exits.
constinit Noted* noted = nullptr;

// The number may have gone to another thread's file, which ThreadSanitizer calls a race in fstat.
ino_t inode_of(int number) {
  struct stat status {};
  return fstatat(number, "", &status, AT_EMPTY_PATH) == 0 ? status.st_ino : 0;
}

void close_noted() {
  if (noted != nullptr) {
    for (const auto& [number, inode] : *noted) {
      if (inode_of(number) == inode) close(number);
    }
  }
  delete std::exchange(noted, nullptr);
  fork_mutex = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
}

}  // namespace

ForkLock::ForkLock() {
  [[maybe_unused]] static const int registered =
      pthread_atfork([] { pthread_mutex_lock(&fork_mutex); },
                     [] { pthread_mutex_unlock(&fork_mutex); }, close_noted);
  pthread_mutex_lock(&fork_mutex);
}

ForkLock::~ForkLock() { pthread_mutex_unlock(&fork_mutex); }

PrivateDescriptor::PrivateDescriptor(int borrowed, const ForkLock& /*forks*/) : borrowed_(true) {
  if (borrowed >= 0 && fcntl(borrowed, F_SETFD, FD_CLOEXEC) == 0) note(borrowed);
}

void PrivateDescriptor::note(int number) {
  if (number < 0) return;
  if (noted == nullptr) noted = new Noted;
  inode_ = inode_of(number);
  noted->emplace(number, inode_);
  number_ = number;
}

bool PrivateDescriptor::is_open() const { return number_ >= 0 && inode_of(number_) == inode_; }

PrivateDescriptor::~PrivateDescriptor() {
  if (number_ < 0) return;
  const ForkLock forks;
  if (noted == nullptr || noted->erase({number_, inode_}) == 0) return;
  if (!borrowed_) close(number_);
  if (noted->empty()) delete std::exchange(noted, nullptr);
}

}  // namespace weft
