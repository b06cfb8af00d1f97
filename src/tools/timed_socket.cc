#include "tools/timed_socket.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdint>
#include <cstring>

namespace weft {
namespace {

// The length of the first message in `frames`, once that length has arrived.
std::optional<uint32_t> first_length(std::string_view frames) {
  uint32_t length = 0;
  if (frames.size() < sizeof length) return std::nullopt;
  std::memcpy(&length, frames.data(), sizeof length);
  return length;
}

}  // namespace

std::optional<Descriptor> open_socket(int family) {
  const int number = socket(family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
  if (number < 0 && errno == EAFNOSUPPORT) return std::nullopt;
  Descriptor made(number, "open a socket");
  const int on = 1;
  if (family != AF_UNIX) setsockopt(number, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  return made;
}

size_t raise_descriptor_limit() {
  rlimit limit{};
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0) throw_errno("read the limit on descriptors");
  const rlimit raised{limit.rlim_max, limit.rlim_max};
  return setrlimit(RLIMIT_NOFILE, &raised) == 0 ? raised.rlim_cur : limit.rlim_cur;
}

std::string framed(std::string_view message) {
  const auto length = static_cast<uint32_t>(message.size());
  return std::string(reinterpret_cast<const char*>(&length), sizeof length).append(message);
}

std::optional<std::string> take_frame(std::string_view& frames) {
  const std::optional<uint32_t> length = first_length(frames);
  if (!length || frames.size() - sizeof *length < *length) return std::nullopt;
  std::string message(frames.substr(sizeof *length, *length));
  frames.remove_prefix(sizeof *length + *length);
  return message;
}

std::optional<TimedSocket> TimedSocket::connect(const sockaddr& address, unsigned length,
                                                SteadyClock::time_point deadline) {
  std::optional<Descriptor> socket = open_socket(address.sa_family);
  if (!socket) return std::nullopt;
  TimedSocket made(std::move(*socket));
  if (::connect(made.descriptor(), &address, length) == 0) return made;
  if (errno != EINPROGRESS) return std::nullopt;
  int error = ETIMEDOUT;
  socklen_t size = sizeof error;
  if (made.wait_for(POLLOUT, deadline)) {
    getsockopt(made.descriptor(), SOL_SOCKET, SO_ERROR, &error, &size);
  }
  if (error == 0) return made;
  errno = error;
  return std::nullopt;
}

bool TimedSocket::send(std::string_view message, SteadyClock::time_point deadline) {
  const std::string frame = framed(message);
  for (std::string_view rest = frame; !rest.empty();) {
    if (!wait_for(POLLOUT, deadline)) return false;
    const ssize_t sent = ::send(descriptor(), rest.data(), rest.size(), MSG_NOSIGNAL);
    if (sent < 0 && errno != EAGAIN && errno != EINTR) return false;
    rest.remove_prefix(std::max<ssize_t>(sent, 0));
  }
  return true;
}

std::optional<std::string> TimedSocket::receive(SteadyClock::time_point deadline) {
  do {
    if (first_length(arrived_).value_or(0) > limit_) {
      ended_ = past_limit_ = true;
      break;
    }
    std::string_view rest = arrived_;
    if (auto message = take_frame(rest)) {
      arrived_ = std::string(rest);
      return message;
    }
  } while (read_more(deadline));
  return std::nullopt;
}

// It looks once even when the deadline has passed.
bool TimedSocket::wait_for(short events, SteadyClock::time_point deadline) const {
  pollfd entry{descriptor(), events, 0};
  for (;;) {
    const auto left =
        std::chrono::ceil<std::chrono::milliseconds>(deadline - SteadyClock::now()).count();
    if (poll(&entry, 1, std::clamp<int64_t>(left, 0, 1000)) > 0) return true;
    if (left <= 0) return false;
  }
}

bool TimedSocket::read_more(SteadyClock::time_point deadline) {
  if (ended_ || !wait_for(POLLIN, deadline)) return false;
  std::array<char, 16384> piece;
  const ssize_t size = recv(descriptor(), piece.data(), piece.size(), 0);
  if (size < 0 && (errno == EAGAIN || errno == EINTR)) return true;
  if (size > 0) arrived_.append(piece.data(), size);
  ended_ = size <= 0;
  return !ended_;
}

}  // namespace weft
