// No exception crosses the ABI: every entry point runs inside `guarded`.
#pragma once

#include <type_traits>

#include "base/status.h"

#define WEFT_EXPORT [[gnu::visibility("default")]]

namespace weft {

// Logs the exception that is being handled, and returns its code.
[[gnu::noinline]] Status report_exception(const char* call) noexcept;

template <class Body>
Status guarded(const char* call, Body body) noexcept {
  try {
    if constexpr (std::is_void_v<decltype(body())>) {
      body();
      return Status::success;
    } else {
      return body();
    }
  } catch (...) {
    return report_exception(call);
  }
}

// After a failed clean-up call NCCL would skip all the others, so these log and succeed.
template <class Body>
Status guarded_clean_up(const char* call, Body body) noexcept {
  guarded(call, body);
  return Status::success;
}

[[noreturn, gnu::noinline]] void refuse_null(const char* what);

template <class T>
T& required(T* pointer, const char* what) {
  if (pointer == nullptr) refuse_null(what);
  return *pointer;
}

}  // namespace weft
