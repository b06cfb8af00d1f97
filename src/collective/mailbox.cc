#include "collective/mailbox.h"

#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/text.h"
#include "host/job.h"

namespace weft::collective {
namespace {

constexpr size_t most_ranks_on_a_host = 8;  // NCCL's limit for CollNet

// Anybody can read a mailbox's name, but only the ranks know the communicator's id.
struct Letter {
  uint64_t communicator;
  Verdict verdict;
};

// The name is abstract, so it ends with the socket.
sockaddr_un mailbox_address(uint64_t communicator, size_t place) {
  static const uint64_t host = host_id();  // NCCL also reads it only once
  const auto key =
      static_cast<uint32_t>(std::hash<std::string>{}(format("{} {}", communicator, host)));
  sockaddr_un address{.sun_family = AF_UNIX};
  format("weft-mailbox/{}/{:x}/{}", geteuid(), key, place)
      .copy(&address.sun_path[1], sizeof address.sun_path - 1);
  return address;
}

PrivateDescriptor datagram_socket() {
  return PrivateDescriptor(
      [] { return socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0); });
}

// `call` is bind or connect.
template <class Call>
bool attach(const PrivateDescriptor& socket, Call call, uint64_t communicator, size_t place) {
  const sockaddr_un address = mailbox_address(communicator, place);
  return call(socket.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0;
}

// `letter` may be null.
size_t reach_mailboxes(uint64_t communicator, const Letter* letter) {
  const PrivateDescriptor socket = datagram_socket();
  size_t reached = 0;
  for (size_t place = 0; place < most_ranks_on_a_host; ++place) {
    reached += attach(socket, connect, communicator, place) &&
               (letter == nullptr || send(socket.get(), letter, sizeof *letter, MSG_NOSIGNAL) > 0);
  }
  return reached;
}

}  // namespace

Mailbox::Mailbox(uint64_t communicator) : communicator_(communicator), socket_(datagram_socket()) {
  for (size_t place = 0; place < most_ranks_on_a_host; ++place) {
    if (attach(socket_, bind, communicator, place)) return;
  }
  socket_ = {};
}

std::optional<Verdict> Mailbox::take() {
  const PrivateDescriptor socket = std::move(socket_);
  Letter letter{};
  for (ssize_t size = 0; (size = recv(socket.get(), &letter, sizeof letter, 0)) >= 0;) {
    if (size == sizeof letter && letter.communicator == communicator_) return letter.verdict;
  }
  return std::nullopt;
}

size_t count_mailboxes(uint64_t communicator) { return reach_mailboxes(communicator, nullptr); }

size_t post_verdict(uint64_t communicator, const Verdict& verdict) {
  const Letter letter{communicator, verdict};
  return reach_mailboxes(communicator, &letter);
}

}  // namespace weft::collective
