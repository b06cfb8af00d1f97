// How the processes that use Weft on one host find one another, and how `weft stats` finds them.
//
// Each listens on an abstract Unix socket, which leaves nothing behind, named
// "weft/<uid>/<CpuBudget::mask_id in hex>/<pid>/<random hex>". It answers a connection from its own
// user with a report and closes it. A report is lines of tab-separated printable ASCII:
//
//   rail <device> <rail> <provider> <bytes sent> <bytes received> <retries> <errors> <failovers>
//   await <device> <peer host> <peer pid> <phase> <milliseconds of silence>
//   stuck <device>      in place of its lines, when a call has held it for too long
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace weft {

struct Presence {
  std::string socket_name;  // without the leading NUL
  unsigned uid = 0;
  uint64_t mask_id = 0;
  int pid = 0;
};

// A new name for this process.
std::string presence_name();
// Everyone who listens in this network namespace, of any user.
std::vector<Presence> list_presences();

}  // namespace weft
