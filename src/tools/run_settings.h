// The variables that make NCCL or RCCL find and choose Weft, for `weft run` and `weft env`.
#pragma once

#include <string>
#include <vector>

namespace weft {

struct Assignment {
  std::string name;
  std::string value;
};

// A value of the user's is never replaced. One that conflicts is named on standard error.
std::vector<Assignment> run_settings();

}  // namespace weft
