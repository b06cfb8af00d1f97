#include "fabric/sockets.h"

#include <dirent.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstddef>
#include <cstdlib>

namespace weft {
namespace {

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

// 0 unless it is a socket.
ino_t inode_of(int descriptor) {
  struct stat status {};
  return fstat(descriptor, &status) == 0 && S_ISSOCK(status.st_mode) ? status.st_ino : 0;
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

}  // namespace

void EndpointSockets::add_dialled(const Address& own, const Address& peer) {
  interface_ = without_port(own);
  peers_.push_back(peer);
}

bool EndpointSockets::has(int descriptor) const {
  const Address name = own_name(descriptor);
  const auto reaches = [&](const Address& peer) { return leads_to(descriptor, peer); };
  return (own_.contains(name) ||
          (without_port(name) == interface_ && std::ranges::any_of(peers_, reaches))) &&
         socket_option(descriptor, SO_TYPE) == SOCK_STREAM;
}

std::vector<int> EndpointSockets::find() const {
  std::vector<int> found = open_descriptors();
  std::erase_if(found, [&](int descriptor) { return !has(descriptor); });
  return found;
}

bool is_listener(int socket) { return socket_option(socket, SO_ACCEPTCONN) != 0; }

// A socket that is dialled again usually gets the same number.
void ProviderSocket::find(const EndpointSockets& sockets) {
  if (!sockets.has(descriptor_)) {
    descriptor_ = -1;
    for (const int socket : sockets.find()) {
      if (!is_listener(socket)) descriptor_ = socket;
    }
  }
  inode_ = inode_of(descriptor_);
}

std::optional<int> ProviderSocket::descriptor() const {
  if (inode_ == 0 || inode_of(descriptor_) != inode_) return std::nullopt;
  return descriptor_;
}

void send_tcp_ack(int socket) {
  for (const int quick : {1, 0})
    setsockopt(socket, IPPROTO_TCP, TCP_QUICKACK, &quick, sizeof quick);
}

}  // namespace weft
