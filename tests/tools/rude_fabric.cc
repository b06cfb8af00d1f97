// A libfabric that is as bad a guest as a real one's dependencies can be. It is linked against the
// real one, which does the work. RUDE_VERSION, such as 1.11, makes it claim that version.
#include <glob.h>
#include <rdma/fabric.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <string>

namespace {

char signal_stack[1 << 16];

[[gnu::constructor]] void take_over_signals() {
  if (std::getenv("RUDE_SIGNALS") == nullptr) return;
  for (const int number : {SIGTERM, SIGINT, SIGUSR1, SIGRTMIN + 1}) {
    std::signal(number, [](int) { _exit(3); });
  }
  std::signal(SIGHUP, SIG_IGN);
  sigset_t blocked;
  sigemptyset(&blocked);
  sigaddset(&blocked, SIGTERM);
  pthread_sigmask(SIG_SETMASK, &blocked, nullptr);
  const stack_t stack{.ss_sp = signal_stack, .ss_size = sizeof signal_stack};
  sigaltstack(&stack, nullptr);
}

bool has_weft_thread() {
  glob_t threads{};
  glob("/proc/self/task/*/comm", 0, nullptr, &threads);
  bool found = false;
  for (size_t i = 0; i < threads.gl_pathc; ++i) {
    std::string name;
    std::ifstream(threads.gl_pathv[i]) >> name;
    found |= name.starts_with("weft-");
  }
  globfree(&threads);
  return found;
}

// The real one frees its providers here. A thread is still listed for a moment after it is joined.
[[gnu::destructor]] void expect_no_user() {
  for (int tries = 0; has_weft_thread(); ++tries) {
    if (tries == 500) _exit(4);
    usleep(10'000);
  }
}

}  // namespace

extern "C" [[gnu::visibility("default")]] uint32_t fi_version() {
  unsigned major = 1;
  unsigned minor = 17;
  // This call also keeps the linker from dropping the real library.
  fi_freeinfo(nullptr);
  if (const char* claim = std::getenv("RUDE_VERSION")) std::sscanf(claim, "%u.%u", &major, &minor);
  return FI_VERSION(major, minor);
}
