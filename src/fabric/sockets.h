// Finds the sockets that a provider over TCP holds for an endpoint. libfabric has no call for that,
// so they are picked from the process's descriptors by their addresses.
#pragma once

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

}  // namespace weft
