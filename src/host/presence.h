// How the processes that use Weft on one host find one another, and how `weft stats` finds them.
//
// Each listens on an abstract Unix socket, which leaves nothing behind, named
// "weft/<uid>/<CpuBudget::mask_id in hex>/<pid>/<random hex>". report/stats_server.h says what it
// answers.
#pragma once

#include <sys/socket.h>
#include <sys/un.h>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace weft {

struct Presence {
  std::string socket_name;  // without the leading NUL
  unsigned uid = 0;
  uint64_t mask_id = 0;
  int pid = 0;
  std::string inode;  // of the socket
};

// A new name for this process.
std::string presence_name();
// Everyone who listens in this network namespace, of any user.
std::vector<Presence> list_presences();

// Returns the length of what it stored.
socklen_t abstract_address(const std::string& name, sockaddr_un& out);
// Who is at the other end of a Unix socket, by the kernel's word.
std::optional<ucred> peer_credentials(int socket);

}  // namespace weft
