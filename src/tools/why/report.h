// The answer of `weft why`, for people and for scripts.
#pragma once

#include "tools/dump_files.h"

namespace weft {

inline constexpr int exit_cannot_tell = 3;

struct Answer {
  int status = 0;
  std::string text;
};

// `absent` has the ranks of `weft why` itself that did not come.
Answer answer_from(const Evidence& evidence, const std::vector<size_t>& absent, bool json);

}  // namespace weft
