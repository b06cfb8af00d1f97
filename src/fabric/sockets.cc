#include "fabric/sockets.h"

#include <fcntl.h>
#include <linux/tcp.h>
#include <netinet/in.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <cstddef>

#include "fabric/compat.h"

namespace weft {
namespace {

// Unlike getpeername, SO_PEERNAME also answers while a socket connects, and after a reset.
bool has_addresses(int socket, const Address& local, const Address& remote) {
  sockaddr_storage name{};
  const auto is = [&](const Address& address, socklen_t size) {
    return address == std::string_view(reinterpret_cast<const char*>(&name), size);
  };
  socklen_t size = sizeof name;
  if (getsockname(socket, reinterpret_cast<sockaddr*>(&name), &size) != 0 || !is(local, size)) {
    return false;
  }
  return remote.empty() ||
         (getsockopt(socket, SOL_SOCKET, SO_PEERNAME, &name, &size) == 0 && is(remote, size));
}

}  // namespace

NewSocket::NewSocket() : lowest_free_(eventfd(0, EFD_CLOEXEC)) {
  if (lowest_free_ >= 0) close(lowest_free_);
}

int NewSocket::of(fid& object, const Address& local, const Address& remote) const {
  int socket = -1;
  if (fi_control(&object, compat::get_fd, &socket) == 0) return socket;
  return find({lowest_free_}, true, local, remote);
}

int NewSocket::accepted_at(const Address& local, int freed, bool certain) const {
  return find({lowest_free_, freed}, certain, local, {});
}

// The sockets that have been borrowed are marked close-on-exec, and the provider's new one is not.
int NewSocket::find(std::initializer_list<int> guesses, bool certain, const Address& local,
                    const Address& remote) const {
  const auto is_it = [&](int number) {
    return fcntl(number, F_GETFD) == 0 && has_addresses(number, local, remote);
  };
  for (const int guess : guesses) {
    if (is_it(guess)) return guess;
  }
  // Another thread has opened or closed a descriptor in between. Unless a socket is certain to
  // exist, only the numbers nearby are worth a look.
  constexpr int nearby = 256;
  const int lowest = certain ? 0 : std::max(lowest_free_ - nearby, 0);
  for (int number = lowest_free_ + nearby; number >= lowest; --number) {
    if (is_it(number)) return number;
  }
  return -1;
}

Address peer_of(int socket) {
  sockaddr_storage name{};
  socklen_t size = sizeof name;
  if (getpeername(socket, reinterpret_cast<sockaddr*>(&name), &size) != 0) return {};
  return {reinterpret_cast<const char*>(&name), size};
}

std::optional<TcpCounts> tcp_counts(int socket) {
  tcp_info info{};
  socklen_t size = sizeof info;
  if (socket < 0 || getsockopt(socket, IPPROTO_TCP, TCP_INFO, &info, &size) != 0 ||
      size < offsetof(tcp_info, tcpi_min_rtt) + sizeof info.tcpi_min_rtt) {
    return std::nullopt;
  }
  using Microseconds = std::chrono::microseconds;
  return TcpCounts{info.tcpi_bytes_acked, info.tcpi_bytes_received,
                   Microseconds(std::min(info.tcpi_min_rtt, info.tcpi_rtt)),
                   Microseconds(info.tcpi_rtt), info.tcpi_unacked + info.tcpi_notsent_bytes > 0};
}

void send_tcp_ack(int socket) {
  const int quick = 1;
  setsockopt(socket, IPPROTO_TCP, TCP_QUICKACK, &quick, sizeof quick);
  delay_tcp_acks(socket);
}

void delay_tcp_acks(int socket) {
  const int quick = 0;
  setsockopt(socket, IPPROTO_TCP, TCP_QUICKACK, &quick, sizeof quick);
}

}  // namespace weft
