#include "fabric/sever.h"

#include <dirent.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <cstdlib>

namespace weft {
namespace {

// rxm looks at its connections only every 10 ms.
constexpr auto patience = std::chrono::milliseconds(100);
// A poll may read just one message, and a starved thread must still get to the end of a socket.
constexpr unsigned fewest_polls = 4096;

std::vector<int> open_descriptors() {
  std::vector<int> all;
  const std::unique_ptr<DIR, int (*)(DIR*)> list(opendir("/proc/self/fd"), closedir);
  if (!list) {  // perhaps because they are all in use
    for (long number = sysconf(_SC_OPEN_MAX); number-- > 0;) all.push_back(number);
    return all;
  }
  while (const dirent* entry = readdir(list.get())) {
    if (entry->d_name[0] != '.') all.push_back(std::atoi(entry->d_name));
  }
  return all;
}

int socket_option(int socket, int name) {
  int value = 0;
  socklen_t size = sizeof value;
  getsockopt(socket, SOL_SOCKET, name, &value, &size);
  return value;
}

Address own_name(int descriptor) {
  sockaddr_storage name{};
  socklen_t size = sizeof name;
  if (getsockname(descriptor, reinterpret_cast<sockaddr*>(&name), &size) != 0) return {};
  return {reinterpret_cast<const char*>(&name), size};
}

// Unlike getpeername, this still answers after a reset that the provider has yet to see.
bool leads_to(int socket, const Address& peer) {
  Address name(peer.size(), '\0');
  socklen_t size = name.size();
  return size > 0 && getsockopt(socket, SOL_SOCKET, SO_PEERNAME, name.data(), &size) == 0 &&
         name == peer;
}

Address without_port(Address address) {
  constexpr size_t port = offsetof(sockaddr_in, sin_port);
  static_assert(port == offsetof(sockaddr_in6, sin6_port));
  if (address.size() > port) address.erase(port, sizeof(in_port_t));
  return address;
}

bool belongs(int descriptor, std::span<const Sockets> endpoints) {
  const Address name = own_name(descriptor);
  const auto reaches = [&](const Address& peer) { return leads_to(descriptor, peer); };
  const auto owns = [&](const Sockets& endpoint) {
    return name == endpoint.own || (without_port(name) == without_port(endpoint.own) &&
                                    std::ranges::any_of(endpoint.peers, reaches));
  };
  return std::ranges::any_of(endpoints, owns) && socket_option(descriptor, SO_TYPE) == SOCK_STREAM;
}

// If it is another endpoint's, its number may be reused at any moment. A copy's cannot.
void shut_down(int socket, std::span<const Sockets> endpoints) {
  const int copy = fcntl(socket, F_DUPFD_CLOEXEC, 0);
  const int held = copy >= 0 ? copy : socket;
  if (belongs(held, endpoints)) shutdown(held, SHUT_RDWR);
  if (copy >= 0) close(copy);
}

}  // namespace

void sever(std::span<const Sockets> endpoints, const std::function<void()>& progress) {
  std::vector<int> connected;
  for (const int descriptor : open_descriptors()) {
    if (!belongs(descriptor, endpoints)) continue;
    if (socket_option(descriptor, SO_ACCEPTCONN) == 0) connected.push_back(descriptor);
    shut_down(descriptor, endpoints);
  }
  const auto deadline = std::chrono::steady_clock::now() + patience;
  for (unsigned polls = 0; !connected.empty(); ++polls) {
    if (polls >= fewest_polls && std::chrono::steady_clock::now() >= deadline) return;
    progress();
    std::erase_if(connected, [&](int socket) { return !belongs(socket, endpoints); });
  }
}

}  // namespace weft
