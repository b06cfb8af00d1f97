// Finds the sockets that a provider over TCP holds for an endpoint. libfabric has no call for that,
// so they are picked from the process's descriptors by their addresses.
#pragma once

#include <sys/types.h>

#include <optional>
#include <unordered_set>
#include <vector>

#include "fabric/domain.h"

namespace weft {

class EndpointSockets {
 public:
  // The endpoint's listener, and all that it has accepted.
  void add_endpoint(const Address& own) { own_.insert(own); }
  // Those that it has dialled to `peer`. They cannot be told from what another endpoint on the same
  // interface has dialled there.
  void add_dialled(const Address& own, const Address& peer);

  bool has(int descriptor) const;
  std::vector<int> find() const;

 private:
  std::unordered_set<Address> own_;
  Address interface_;
  std::vector<Address> peers_;
};

bool is_listener(int socket);

// The connection of an endpoint that has only one. The provider may close it during any of its
// calls, and its number may then come to name something else.
class ProviderSocket {
 public:
  void find(const EndpointSockets& sockets);
  bool was_found() const { return inode_ != 0; }
  // None if it was not found, or has been closed.
  std::optional<int> descriptor() const;

 private:
  int descriptor_ = -1;
  ino_t inode_ = 0;
};

// Sends the acknowledgement that TCP is holding back, if any, and has it hold back the next.
void send_tcp_ack(int socket);

}  // namespace weft
