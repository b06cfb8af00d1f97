// A team on this host.
#pragma once

#include <functional>

#include "tools/team/team.h"

namespace weft {

struct TeamResult {
  int status = 0;    // the worst exit status
  std::string text;  // what rank 0 left
};

// Runs `body` in `size` new processes, and waits for them. It returns a process's exit status, and
// may leave a text for the caller. The caller must have no threads, and so no plugin loaded.
TeamResult fork_team(size_t size, const std::function<int(Team&, std::string& text)>& body);

}  // namespace weft
