#include "host/presence.h"

#include <unistd.h>

#include <algorithm>

#include "base/random.h"
#include "host/cpus.h"
#include "host/files.h"

namespace weft {
namespace {

// A line of /proc/net/unix is "Num RefCount Protocol Flags Type St Inode Path". An accepted
// connection shows its listener's path too, but not the flag.
std::optional<Presence> parse_listener(const std::string& line) {
  constexpr std::string_view accepts_connections = "00010000";
  const std::vector<std::string> columns = fields(line, " ");
  if (columns.size() != 8 || columns[3] != accepts_connections) return {};
  const std::vector<std::string> parts = fields(columns[7], "/");
  if (parts.size() != 5 || parts[0] != "@weft") return {};
  const auto uid = leading_number<unsigned>(parts[1]);
  const auto mask_id = leading_number<uint64_t>(parts[2], 16);
  const auto pid = leading_number<int>(parts[3]);
  if (!uid || !mask_id || !pid) return {};
  return Presence{columns[7].substr(1), *uid, *mask_id, *pid, columns[6]};
}

}  // namespace

std::string presence_name() {
  return format("weft/{}/{:x}/{}/{:x}", geteuid(), cpu_budget().mask_id, getpid(), random_token());
}

std::vector<Presence> list_presences() {
  std::vector<Presence> found;
  for (const std::string& line :
       fields(read_file("/proc/thread-self/net/unix").value_or(""), "\n")) {
    const std::optional<Presence> presence = parse_listener(line);
    // The kernel may repeat a line when sockets come and go between two reads.
    const auto same = [&](const Presence& it) { return it.socket_name == presence->socket_name; };
    if (presence && std::none_of(found.begin(), found.end(), same)) found.push_back(*presence);
  }
  return found;
}

socklen_t abstract_address(const std::string& name, sockaddr_un& out) {
  out = {.sun_family = AF_UNIX};
  return offsetof(sockaddr_un, sun_path) + 1 + name.copy(out.sun_path + 1, sizeof out.sun_path - 1);
}

std::optional<ucred> peer_credentials(int socket) {
  ucred peer{};
  socklen_t size = sizeof peer;
  if (getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0) return std::nullopt;
  return peer;
}

}  // namespace weft
