// How the agreed class of path reaches the ranks of a host that have no part in CollNet.
//
// While a communicator is being made, each of its ranks has a socket under a name that follows from
// the communicator and the host. The rank that speaks for the host counts those sockets before the
// hosts agree, and sends each the verdict afterwards. The verdict has the count of all hosts. If it
// falls short of the communicator's size, some rank has heard nothing, and so no rank acts on it.
#pragma once

#include <optional>

#include "base/settings.h"
#include "host/private_descriptor.h"

namespace weft::collective {

struct Verdict {
  PathClass path;
  size_t ranks = 0;  // that it was sent to on all hosts together; 0 if the hosts are unequal
};

class Mailbox {
 public:
  // It stays closed if the host has more ranks than CollNet serves, or if it has no socket to
  // spare.
  explicit Mailbox(uint64_t communicator);

  // The first verdict, if any has come. This closes the mailbox.
  std::optional<Verdict> take();

 private:
  uint64_t communicator_;
  PrivateDescriptor socket_;
};

// Both return how many of the communicator's mailboxes they reach on this host.
size_t count_mailboxes(uint64_t communicator);
size_t post_verdict(uint64_t communicator, const Verdict& verdict);

}  // namespace weft::collective
