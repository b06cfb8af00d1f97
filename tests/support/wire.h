// Hosts for a test, joined by an emulated wire that has a rate and a round-trip time:
//
//   NEEDS_WIRE();
//   Wire wire(2, {.megabits = 1000, .round_trip = 20ms});
//   Child peer = wire.start(1, [](Channel& parent) { ... });
//   wire.enter(0);
//   Plugin plugin;
//
// EmulatedWire has the rest: `sent_by` counts what has crossed, and `hold` stops a host's packets.
#pragma once

#include <unistd.h>

#include "base/clock.h"
#include "support/child.h"
#include "tools/wire/wire.h"

#define NEEDS_WIRE()                                                                         \
  if (weft::test::from_environment("TEST_ISOLATED", 0) == 0 || access("/dev/net/tun", W_OK)) \
  GTEST_SKIP() << "needs network namespaces and /dev/net/tun"

namespace weft::test {

// Make it before loading the plugin. While it lives, the plugin uses the wire's interface alone.
class Wire : public EmulatedWire {
 public:
  Wire(size_t hosts, const WireShape& shape) : EmulatedWire(hosts, shape) {}

  // A process on the host.
  Child start(size_t host, const Child::Body& body) const {
    return Child([&](Channel& parent) {
      enter(host);
      body(parent);
    });
  }

 private:
  Environment settings_{{"NCCL_SOCKET_IFNAME", wire_interface}};
};

}  // namespace weft::test
