// How failures travel: set-up throws an Error, and the data path returns a Status.
#pragma once

#include <stdexcept>

#include "base/text.h"
#include "weft/abi/common.h"

namespace weft {

using Status = abi::Result;

// Its text is the whole log line. Whoever catches it logs it, so the thrower does not.
class Error : public std::runtime_error {
 public:
  template <class... Arguments>
  [[gnu::cold, gnu::noinline]] Error(Status status, fmt::format_string<Arguments...> pattern,
                                     Arguments&&... arguments)
      : std::runtime_error(format_arguments(pattern, fmt::make_format_args(arguments...))),
        status_(status) {}

  Status status() const { return status_; }

 private:
  Status status_;
};

}  // namespace weft
