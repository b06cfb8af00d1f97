// Asks the processes of this host for their reports, at the sockets of host/presence.h.
#pragma once

#include <atomic>
#include <functional>

#include "host/presence.h"
#include "report/report.h"

namespace weft {

// Another thread sets it to cut an inquiry short.
using Cancel = std::atomic<bool>;
// The longest that it goes unnoticed.
inline constexpr std::chrono::milliseconds cancel_delay{10};

// A process that is silent for so long has not answered.
inline constexpr Time neighbour_patience = 2s;

struct Reply {
  Presence presence;
  int pid = 0;  // as we see it, unless the process is in a container beside ours
  bool is_own = false;
  std::optional<std::string> text;  // none if it did not answer; empty if it hung up early
  bool too_large = false;
};

// All replies are read together, so that a stopped process holds no other up.
// Only root gets an answer from other users' processes.
void call_neighbours(bool other_users, const Cancel& cancel,
                     const std::function<void(Reply)>& take);

// This process first, and then those of its user that share a communicator or a connection with it,
// directly or not. A process that does not answer may be any job's, and is listed too.
std::vector<Dump> ask_own_host(const Cancel& cancel);

}  // namespace weft
