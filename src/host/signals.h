// Undoes what other libraries do to the application's signals.
//
// Debian's libfabric links a library whose constructor replaces six handlers with one that exits,
// and the shm, psm3 and opx providers install their own. A job that saves a checkpoint on SIGTERM
// would lose it.
#pragma once

#include <array>
#include <csignal>
#include <vector>

namespace weft {

// When it ends, every handler is as it was, and so are this thread's mask and signal stack. A
// handler that the application has installed meanwhile, from another thread, stays.
class SignalGuard {
 public:
  SignalGuard();
  SignalGuard(const SignalGuard&) = delete;
  ~SignalGuard();

  // The library that holds `code` is not the application's, though it was loaded before.
  void distrust(const void* code);

 private:
  bool is_applications(const struct sigaction& action) const;

  std::array<struct sigaction, NSIG> actions_{};
  sigset_t mask_{};
  stack_t stack_{};
  std::vector<const void*> application_;  // the loader's entry for each of its objects
};

}  // namespace weft
