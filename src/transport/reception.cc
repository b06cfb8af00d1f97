#include "transport/reception.h"

#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/log.h"
#include "host/presence.h"

namespace weft {
namespace {

// Weft works without it, so a sandbox that forbids it is no error.
PrivateDescriptor announce_presence() {
  PrivateDescriptor listener(
      [] { return socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0); });
  sockaddr_un address{AF_UNIX, {}};
  const size_t length = presence_name().copy(address.sun_path + 1, sizeof address.sun_path - 1);
  const socklen_t size = offsetof(sockaddr_un, sun_path) + 1 + length;
  if (bind(listener.get(), reinterpret_cast<sockaddr*>(&address), size) != 0 ||
      listen(listener.get(), 16) != 0) {
    log::info("`weft stats` will not see this process: {}", errno_text(errno));
    return {};
  }
  return listener;
}

bool is_our_user(int visitor) {
  ucred peer{};
  socklen_t size = sizeof peer;
  return getsockopt(visitor, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 && peer.uid == geteuid();
}

}  // namespace

Reception::Reception() : listener_(announce_presence()) {}

void Reception::admit(const std::function<std::string()>& report) {
  PrivateDescriptor visitor(
      [&] { return accept4(listener_.get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC); });
  if (!visitor && errno != EAGAIN) throw_errno("answer `weft stats`");
  if (visitor && is_our_user(visitor.get())) visits_.push_back({std::move(visitor), report()});
}

bool Reception::serve() {
  for (auto& [socket, unsent] : visits_) {
    const ssize_t sent = send(socket.get(), unsent.data(), unsent.size(), MSG_NOSIGNAL);
    if (sent >= 0) unsent.erase(0, sent);
    if (sent < 0 && errno != EAGAIN) unsent.clear();
  }
  std::erase_if(visits_, [](const Visit& visit) { return visit.unsent.empty(); });
  return !visits_.empty();
}

}  // namespace weft
