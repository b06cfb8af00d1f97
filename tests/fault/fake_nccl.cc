// What a plugin can see of the NCCL that has loaded it: where the logger lies, and the symbols and
// the words of that library.
#include <cstdio>

#ifdef HIDES_SYMBOLS
#define VISIBILITY "hidden"
#else
#define VISIBILITY "default"
#endif

extern "C" {

[[gnu::visibility("default")]] void fake_logger(int /*level*/, unsigned long /*flags*/,
                                                const char* /*file*/, int /*line*/,
                                                const char* /*pattern*/, ...) {}

[[gnu::visibility(VISIBILITY)]] int ncclGetVersion(int* /*version*/) { return 0; }

#ifdef CAN_ENCRYPT
[[gnu::visibility(VISIBILITY)]] int ncclSetEncryption(const void* /*config*/) {
  return std::puts("ncclSetEncryption: this is not NCCL");
}
#endif
}
