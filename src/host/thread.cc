#include "host/thread.h"

#include <dlfcn.h>
#include <pthread.h>

#include <csignal>
#include <system_error>

#include "base/status.h"
#include "host/limits.h"

namespace weft {
namespace {

// A new thread inherits the mask.
class SignalsBlocked {
 public:
  SignalsBlocked() {
    sigset_t blocked;
    sigfillset(&blocked);
    for (const int fault : {SIGSEGV, SIGBUS, SIGFPE, SIGILL}) sigdelset(&blocked, fault);
    pthread_sigmask(SIG_BLOCK, &blocked, &before_);
  }
  ~SignalsBlocked() { pthread_sigmask(SIG_SETMASK, &before_, nullptr); }

 private:
  sigset_t before_{};
};

}  // namespace

std::thread start_thread(const char* name, std::function<void()> body) {
  const SignalsBlocked blocked;
  try {
    return std::thread([name, body = std::move(body)] {
      pthread_setname_np(pthread_self(), name);
      body();
    });
  } catch (const std::system_error& error) {
    throw Error(Status::system_error, "Cannot start the thread {}: {}; {}", name, error.what(),
                describe_limit(Resource::threads));
  }
}

void pin_library_at(const void* address) {
  if (Dl_info place{}; dladdr(address, &place) != 0) {
    dlopen(place.dli_fname, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE);
  }
}

}  // namespace weft
