#include "fabric/sever.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <chrono>

namespace weft {
namespace {

// rxm looks at its connections only every 10 ms.
constexpr auto patience = std::chrono::milliseconds(100);
// A poll may read just one message, and a starved thread must still get to the end of a socket.
constexpr unsigned fewest_polls = 4096;

// If it is another endpoint's, its number may be reused at any moment. A copy's cannot.
void shut_down(int socket, const EndpointSockets& sockets) {
  const int copy = fcntl(socket, F_DUPFD_CLOEXEC, 0);
  const int held = copy >= 0 ? copy : socket;
  if (sockets.has(held)) shutdown(held, SHUT_RDWR);
  if (copy >= 0) close(copy);
}

}  // namespace

bool sever(const EndpointSockets& sockets, const std::function<void()>& progress) {
  std::vector<int> connected;
  for (const int socket : sockets.find()) {
    if (!is_listener(socket)) connected.push_back(socket);
    shut_down(socket, sockets);
  }
  const auto deadline = std::chrono::steady_clock::now() + patience;
  for (unsigned polls = 0; !connected.empty(); ++polls) {
    if (polls >= fewest_polls && std::chrono::steady_clock::now() >= deadline) return false;
    progress();
    while (!connected.empty() && !sockets.has(connected.back())) connected.pop_back();
  }
  return true;
}

}  // namespace weft
