#include "hosts.h"

#include <arpa/inet.h>
#include <sched.h>
#include <sys/socket.h>

#include "system.h"
#include "tools/wire/host.h"

namespace weft::bench {
namespace {

// aws-ofi-nccl names its host after an address outside loopback, and will not start without one.
// This interface leads nowhere.
Descriptor add_idle_interface() {
  if (access("/dev/net/tun", R_OK | W_OK) != 0) return {};
  Descriptor tunnel = open_tunnel("idle0");
  set_address("idle0", {inet_addr("198.51.100.1")}, 32);
  bring_up("idle0");
  return tunnel;
}

EmulatedWire::Streams connect_on_loopback(unsigned count) {
  sockaddr_in loopback{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  auto* address = reinterpret_cast<sockaddr*>(&loopback);
  socklen_t length = sizeof loopback;
  const Descriptor listener(socket(AF_INET, SOCK_STREAM, 0), "open a socket");
  checked(bind(listener.get(), address, length), "bind to loopback");
  checked(listen(listener.get(), 1), "listen");
  checked(getsockname(listener.get(), address, &length), "read the port");
  EmulatedWire::Streams streams;
  while (streams.senders.size() < count) {
    streams.senders.emplace_back(socket(AF_INET, SOCK_STREAM, 0), "open a socket");
    checked(connect(streams.senders.back().get(), address, length), "connect");
    streams.receivers.emplace_back(accept(listener.get(), nullptr, nullptr), "accept");
  }
  return streams;
}

}  // namespace

WireCpus deal_cpus(const MeterOptions& options) {
  const size_t each = options.cpus_per_rank;
  const std::vector<int> all = allowed_cpus();
  if (options.ranks * each > all.size()) {
    throw Error(Status::invalid_argument, "{} ranks cannot have {} CPUs each: there are {}",
                options.ranks, each, all.size());
  }
  return each > 0 || options.wire ? WireCpus::deal(options.ranks, each) : WireCpus();
}

Hosts::Hosts(const MeterOptions& options) : cpus_(deal_cpus(options)) {
  if (options.wire) wire_.emplace(options.ranks, *options.wire, cpus_);
  private_ = unshare(CLONE_NEWNET) == 0 || unshare(CLONE_NEWUSER | CLONE_NEWNET) == 0;
  if (!private_) return;
  bring_up("lo");
  if (!wire_) idle_interface_ = add_idle_interface();
}

void Hosts::enter(unsigned rank) const {
  if (wire_) {
    wire_->enter(rank);
    // A connection is idle only because other contenders have their turns.
    set_network_option("ipv4/tcp_slow_start_after_idle", 0);
  } else if (!cpus_.hosts.empty()) {
    keep_to_cpus(cpus_.hosts[rank]);
  }
}

EmulatedWire::Streams Hosts::connect(unsigned from, unsigned to, unsigned count) const {
  return wire_ ? wire_->connect(from, to, count) : connect_on_loopback(count);
}

void Hosts::set_turn(bool ours) {
  if (wire_) wire_->spin(ours);
}

}  // namespace weft::bench
