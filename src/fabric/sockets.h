// The sockets beneath a provider over TCP. Weft keeps them out of child processes, binds them to
// their NICs, and reads TCP's own measurements from them.
#pragma once

#include <initializer_list>
#include <optional>

#include "base/clock.h"
#include "fabric/domain.h"
#include "host/private_descriptor.h"

namespace weft {

// libfabric tells an endpoint's socket from 2.2 on, and never a listener's or a caller's. But a new
// socket gets the lowest free descriptor, so that number is noted just before the call that makes
// the socket.
class NewSocket {
 public:
  NewSocket();

  // The socket of `object`, which has the address `local` and, if one is given, the peer `remote`.
  // It is -1 if there is none.
  int of(fid& object, const Address& local, const Address& remote = {}) const;
  // The same for one that a listener at `local` may have accepted. `freed` is a descriptor that the
  // same call has closed, and `certain` says that a caller was waiting.
  int accepted_at(const Address& local, int freed, bool certain) const;
  // No child process keeps it from now on.
  PrivateDescriptor borrow(int socket) const { return {socket, forks_}; }

 private:
  int find(std::initializer_list<int> guesses, bool certain, const Address& local,
           const Address& remote) const;

  ForkLock forks_;
  int lowest_free_;
};

Address peer_of(int socket);

// What TCP has counted and measured on one connection.
struct TcpCounts {
  uint64_t bytes_acknowledged = 0;
  uint64_t bytes_received = 0;
  Time least_round_trip{};
  Time round_trip{};         // smoothed, and so with the time in queues
  bool has_backlog = false;  // of bytes that are unsent or unacknowledged
};
std::optional<TcpCounts> tcp_counts(int socket);

// Sends the acknowledgement that TCP is holding back, if any, and has it hold back the next.
void send_tcp_ack(int socket);
// It lasts until the kernel has had to send an acknowledgement by its timer.
void delay_tcp_acks(int socket);

}  // namespace weft
