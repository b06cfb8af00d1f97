#include "sideband/socket.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/epoll.h>
#include <sys/socket.h>

#include "host/egress.h"

namespace weft {
namespace {

// Without it, TCP's back-off would keep a socket mute long after its network has come back.
constexpr int unacknowledged_milliseconds = 3000;
constexpr size_t most_output = 16 << 20;

template <class Value>
void set_option(int socket, int level, int name, Value value) {
  setsockopt(socket, level, name, &value, sizeof value);
}

PrivateDescriptor open_socket(int family) {
  PrivateDescriptor descriptor(
      [&] { return socket(family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0); });
  if (!descriptor) throw_errno("open a socket");
  return descriptor;
}

}  // namespace

PrivateDescriptor listen_at(wire::SidebandAddress& place, const Interface& interface,
                            const std::optional<PortRange>& ports) {
  place.address = interface.address;
  PrivateDescriptor listener;
  take_port(ports, place.address.text(), [&](uint16_t port) {
    sockaddr_storage storage{};
    socklen_t size = place.address.to_sockaddr(port, storage, interface.index);
    auto* address = reinterpret_cast<sockaddr*>(&storage);
    listener = open_socket(storage.ss_family);
    if (port != 0) set_option(listener.get(), SOL_SOCKET, SO_REUSEADDR, 1);
    if (bind(listener.get(), address, size) != 0 || listen(listener.get(), SOMAXCONN) != 0 ||
        getsockname(listener.get(), address, &size) != 0) {
      if (errno == EADDRINUSE) return false;
      throw_errno("listen on " + place.address.text());
    }
    place.port =
        ntohs(reinterpret_cast<sockaddr_in*>(&storage)->sin_port);  // IPv6 has it there too
    return true;
  });
  return listener;
}

// The first shares its port only from now on, so no other rank can have taken the same.
PrivateDescriptor listen_beside(const PrivateDescriptor& first, const wire::SidebandAddress& place,
                                const Interface& nic) {
  sockaddr_storage address{};
  const socklen_t size = place.address.to_sockaddr(place.port, address);
  PrivateDescriptor second = open_socket(address.ss_family);
  if (!bind_to_nic(second.get(), nic)) return {};
  for (const int listener : {first.get(), second.get()}) {
    set_option(listener, SOL_SOCKET, SO_REUSEPORT, 1);
  }
  if (bind(second.get(), reinterpret_cast<sockaddr*>(&address), size) != 0 ||
      listen(second.get(), SOMAXCONN) != 0) {
    return {};
  }
  return second;
}

Socket::Socket(PrivateDescriptor descriptor, bool connected)
    : descriptor_(std::move(descriptor)), connected_(connected) {
  set_option(descriptor_.get(), IPPROTO_TCP, TCP_NODELAY, 1);
  set_option(descriptor_.get(), IPPROTO_TCP, TCP_USER_TIMEOUT, unacknowledged_milliseconds);
}

Socket Socket::dial(const wire::SidebandAddress& place, const Interface* through) {
  sockaddr_storage address{};
  const socklen_t size =
      place.address.to_sockaddr(place.port, address, through ? through->index : 0);
  Socket result(open_socket(address.ss_family), false);
  if (through != nullptr && through->shares_subnet) bind_to_nic(result.descriptor_.get(), *through);
  if (connect(result.descriptor_.get(), reinterpret_cast<sockaddr*>(&address), size) != 0 &&
      errno != EINPROGRESS) {
    result.error_ = errno;
  }
  return result;
}

std::optional<Socket> Socket::accept(const PrivateDescriptor& listener) {
  for (;;) {
    PrivateDescriptor descriptor(
        [&] { return accept4(listener.get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC); });
    if (descriptor) return Socket(std::move(descriptor), true);
    if (errno == EAGAIN) return std::nullopt;
    if (errno != ECONNABORTED && errno != EINTR) throw_errno("accept a peer's socket");
  }
}

void Socket::watch(int epoll, uint64_t name) {
  epoll_event event{EPOLLIN | EPOLLOUT | EPOLLET, {.u64 = name}};
  if (watcher_ >= 0) epoll_ctl(watcher_, EPOLL_CTL_DEL, descriptor_.get(), nullptr);
  watcher_ = epoll;
  if (epoll_ctl(epoll, EPOLL_CTL_ADD, descriptor_.get(), &event) != 0) error_ = errno;
}

void Socket::write(wire::Bytes bytes) {
  if (output_.size() > most_output) error_ = ENOBUFS;
  if (error_ != 0 || write_error_ != 0) return;
  if (tls_ == nullptr) {
    output_.insert(output_.end(), bytes.begin(), bytes.end());
  } else if (!tls_->write(bytes, output_)) {
    error_ = EPROTO;
  }
  flush();
}

// What has arrived can still be read after a failed write, so that failure waits for `read`.
void Socket::flush() {
  if (output_.empty() || error_ != 0 || write_error_ != 0) return;
  const ssize_t sent = send(descriptor_.get(), output_.data(), output_.size(), MSG_NOSIGNAL);
  if (sent < 0) {
    if (errno != EAGAIN && errno != EINTR) write_error_ = errno;
    return;
  }
  connected_ = has_spoken_ = true;
  output_.erase(output_.begin(), output_.begin() + sent);
}

std::optional<std::byte> Socket::peek() {
  std::byte first{};
  const ssize_t count = recv(descriptor_.get(), &first, 1, MSG_PEEK);
  if (count == 1) return first;
  if (count == 0 || errno != EAGAIN) error_ = count == 0 ? ended : errno;
  return std::nullopt;
}

PrivateDescriptor Socket::release() {
  epoll_ctl(std::exchange(watcher_, -1), EPOLL_CTL_DEL, descriptor_.get(), nullptr);
  return std::move(descriptor_);
}

bool Socket::read() {
  if (error_ != 0) return false;
  input_.erase(input_.begin(),
               input_.begin() + static_cast<ptrdiff_t>(std::exchange(consumed_, 0)));
  if (input_.size() > sizeof(wire::Head) + wire::largest_note) {
    error_ = EPROTO;
    return false;
  }
  std::byte buffer[16 << 10];
  const ssize_t count = recv(descriptor_.get(), buffer, sizeof buffer, 0);
  if (count > 0 && tls_ != nullptr) {
    if (!tls_->read({buffer, buffer + count}, input_, output_)) error_ = EPROTO;
    flush();
  } else if (count > 0) {
    input_.insert(input_.end(), buffer, buffer + count);
  } else if (write_error_ != 0) {
    error_ = write_error_;
  } else if (count == 0) {
    error_ = ended;
  } else if (errno != EAGAIN) {
    error_ = errno;
  }
  return count > 0;
}

std::optional<wire::Record> Socket::next_note() {
  wire::Bytes rest = wire::Bytes(input_).subspan(consumed_);
  const auto note = wire::take_record(rest);
  consumed_ = input_.size() - rest.size();
  return note;
}

Time Socket::round_trip() const {
  tcp_info info{};  // it stays zero if the socket has failed
  socklen_t size = sizeof info;
  getsockopt(descriptor_.get(), IPPROTO_TCP, TCP_INFO, &info, &size);
  return std::chrono::microseconds(info.tcpi_rtt);
}

void Socket::reset_on_close() const {
  set_option(descriptor_.get(), SOL_SOCKET, SO_LINGER, linger{1, 0});
}

// Closing a socket with unread input resets it, and that drops what we have yet to send.
void Socket::close_orderly() {
  flush();
  shutdown(descriptor_.get(), SHUT_WR);
  for (int reads = 0; reads < 64 && read(); ++reads) consumed_ = input_.size();
  descriptor_ = {};
}

}  // namespace weft
