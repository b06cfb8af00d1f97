// The variables that make NCCL or RCCL choose the right network and report its failures, for
// `weft run` and `weft env`.
#pragma once

#include <string>
#include <vector>

namespace weft {

struct Assignment {
  std::string name;
  std::string value;
};

// A value of the user's is never replaced. One that conflicts is named on standard error. This
// also prunes the default directory for dumps.
std::vector<Assignment> run_settings();

}  // namespace weft
