// Hosts on this machine, joined by a network that has a rate and a round-trip time. Each host is a
// network namespace without a name, so nothing is left once the processes that use it have ended.
#pragma once

#include <optional>
#include <vector>

#include "tools/wire/relay.h"

namespace weft {

// The only interface of a host besides loopback. Host 0 has the address 198.18.0.1, and so on.
inline constexpr const char* wire_interface = "wire0";

// Who runs where. Without any, the relay and the hosts share all CPUs.
struct WireCpus {
  std::vector<int> relay;               // one for each host
  std::vector<std::vector<int>> hosts;  // for each host

  // Deals out this thread's CPUs: `per_host` to each host, and then the relay's if enough are left.
  // Where `per_host` is 0, the relay comes first, and the hosts get equal shares of at least two.
  static WireCpus deal(size_t hosts, size_t per_host = 0);
};

class EmulatedWire {
 public:
  // Connections from one host to another. The two lists need not be in the same order.
  struct Streams {
    std::vector<Descriptor> senders;
    std::vector<Descriptor> receivers;
  };

  // Needs /dev/net/tun, and root or user namespaces. The process must have no other thread.
  EmulatedWire(size_t hosts, const WireShape& shape, WireCpus cpus = {});

  // Moves the calling thread, and whatever it starts from then on, to the host and its CPUs.
  void enter(size_t host) const;
  // Plain TCP, with blocking sockets that any thread may use.
  Streams connect(size_t from, size_t to, size_t count) const;

  // What the wire has delivered from the host so far. Like `hold`, it works in forked processes.
  WireTraffic sent_by(size_t host) const { return relay_->traffic(checked(host)); }
  // From `hold` to `release`, all that the host sends waits on the wire, even acknowledgements.
  void hold(size_t host) { relay_->hold(checked(host), true); }
  void release(size_t host) { relay_->hold(checked(host), false); }
  // See Relay::spin. Of several wires on the same CPUs, only one should spin at a time.
  void spin(bool spinning) { relay_->spin(spinning); }

 private:
  size_t checked(size_t host) const;
  void enter_network(size_t host) const;

  WireCpus cpus_;
  std::vector<Descriptor> namespaces_;
  std::optional<Relay> relay_;
};

}  // namespace weft
