// Makes traffic leave by the NIC whose address it bears.
//
// Linux routes by destination. So where several NICs share a subnet, the first sends for them all,
// unless a socket is bound to another. Such a socket receives only through its own NIC, and that
// needs one more step: every NIC answers ARP requests for every address of its host, so a peer may
// have learnt the wrong one.
#pragma once

#include "host/interfaces.h"

namespace weft {

// False if the kernel refuses, as it does before Linux 5.7 without privileges.
bool bind_to_nic(int socket, const Interface& nic);

// Whether traffic from `nic` to `peer` has to be bound, and can be. If it cannot, the log says why.
bool must_bind(const Interface& nic, const IpAddress& peer);

// Corrects what `peer` has learnt about the NICs on the subnet of `nic`, within about a second.
void announce_nics(const Interface& nic, const IpAddress& peer);

}  // namespace weft
