// Non-blocking TCP for the sideband, plain or with TLS. A forked child does not inherit these
// sockets, so that it cannot hide its parent's death.
#pragma once

#include <vector>

#include "base/clock.h"
#include "host/descriptor.h"
#include "host/ports.h"
#include "host/private_descriptor.h"
#include "host/tls.h"
#include "wire/notes.h"

namespace weft {

// Stores the address and the port in `place`.
PrivateDescriptor listen_at(wire::SidebandAddress& place, const Interface& interface,
                            const std::optional<PortRange>& ports);
// A second listener at the same place, whose sockets keep to `nic`. It gets the calls that come in
// there, and so can answer them when the NIC that the kernel would send by is dead.
PrivateDescriptor listen_beside(const PrivateDescriptor& first, const wire::SidebandAddress& place,
                                const Interface& nic);

class Socket {
 public:
  // The kernel chooses the NIC, unless one is given.
  static Socket dial(const wire::SidebandAddress& place, const Interface* through);
  // Empty when nobody is waiting.
  static std::optional<Socket> accept(const PrivateDescriptor& listener);

  // Has `epoll`, and no other set, report this socket under `name`.
  void watch(int epoll, uint64_t name);

  // From now on all that it writes and reads goes through `session`, unless that is null.
  void secure(std::unique_ptr<TlsSession> session) { tls_ = std::move(session); }
  const TlsSession* tls() const { return tls_.get(); }
  // The first byte that has arrived and is unread, if there is any. It stays unread.
  std::optional<std::byte> peek();
  // Gives up the descriptor, which no epoll set reports any more.
  PrivateDescriptor release();

  // What the kernel does not take at once is kept for `flush`.
  void write(wire::Bytes bytes);
  void flush();
  // Reads once. False when there was nothing, for now or for good.
  bool read();
  // The next note, if all of it has been read. It is valid until the next `read`.
  std::optional<wire::Record> next_note();

  bool connected() const { return connected_; }
  // TCP's estimate, with the queues as they were lately.
  Time round_trip() const;
  // Whether it has sent anything. A TLS callee says nothing to a stranger.
  bool has_spoken() const { return has_spoken_; }
  // 0 while it is usable; otherwise an errno value, or `ended`.
  int error() const { return error_; }
  static constexpr int ended = -1;

  // An orderly close tells the peer that we are gone. So any other socket is closed with a reset.
  void reset_on_close() const;
  void close_orderly();

 private:
  Socket(PrivateDescriptor descriptor, bool connected);

  PrivateDescriptor descriptor_;
  std::unique_ptr<TlsSession> tls_;
  std::vector<std::byte> input_;
  size_t consumed_ = 0;
  std::vector<std::byte> output_;
  bool connected_;
  bool has_spoken_ = false;
  int watcher_ = -1;
  int error_ = 0;
  int write_error_ = 0;
};

}  // namespace weft
