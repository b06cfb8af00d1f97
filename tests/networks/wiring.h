// Builds a drawing from namespaces. The test's own holds a bridge for each switch or cable, and
// each host is a child process. The test must have a network namespace of its own.
#pragma once

#include "networks/drawing.h"
#include "support/child.h"
#include "tools/wire/relay.h"

namespace weft::test::networks {

// The child's half and the parent's. Both return once the host's NICs are up.
void become(const Host& host, bool strict_arp, Channel& parent);
// The result carries the packets of a host that is far away, and is null for any other.
std::unique_ptr<Relay> plug_in(const Host& host, Child& child);

// A counter of a NIC of that child, such as "tx_bytes".
uint64_t counter(const Child& child, const Nic& nic, const char* name);

}  // namespace weft::test::networks
