#include "tools/wire/wire.h"

#include <fcntl.h>
#include <netinet/ip.h>
#include <sched.h>
#include <sys/socket.h>

#include <cstring>
#include <future>

#include "tools/wire/host.h"

namespace weft {
namespace {

constexpr uint32_t subnet = 198U << 24 | 18U << 16;  // reserved for benchmarks by RFC 2544
constexpr int prefix_bits = 16;
constexpr int mtu = 9000;

in_addr address_of(size_t host) { return {htonl(subnet + 1 + host)}; }

// So that the caller stays in its own namespace.
template <class Step>
void in_another_thread(Step step) {
  std::async(std::launch::async, step).get();
}

Descriptor set_up_host(size_t host, const WireShape& shape) {
  bring_up("lo");
  Descriptor tunnel = open_tunnel(wire_interface);
  set_address(wire_interface, address_of(host), prefix_bits);
  set_link(wire_interface, mtu, shape.megabits);
  bring_up(wire_interface);
  set_congestion_control(wire_interface, {htonl(subnet)}, prefix_bits, shape.congestion_control);
  return tunnel;
}

// A flow is a destination and a pair of ports.
std::optional<Relay::Route> route(std::span<const std::byte> packet, size_t hosts) {
  struct {
    iphdr ip;
    uint32_t ports;
  } head;
  if (packet.size() < sizeof head) return std::nullopt;
  std::memcpy(&head, packet.data(), sizeof head);
  const uint32_t host = ntohl(head.ip.daddr) - subnet - 1;
  if (head.ip.version != IPVERSION || host >= hosts) return std::nullopt;
  return Relay::Route{host, uint64_t{host} << 32 | head.ports};
}

Descriptor open_stream(int flags) {
  return {socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC | flags, 0), "open a socket"};
}

}  // namespace

WireCpus WireCpus::deal(size_t hosts, size_t per_host) {
  const std::vector<int> all = allowed_cpus();
  const size_t share = all.size() / hosts;
  if (share < (per_host > 0 ? per_host : 3)) return {};
  if (per_host == 0) per_host = share - 1;
  WireCpus cpus;
  if (per_host < share) cpus.relay.assign(all.end() - hosts, all.end());
  for (auto first = all.begin(); cpus.hosts.size() < hosts; first += per_host) {
    cpus.hosts.emplace_back(first, first + per_host);
  }
  return cpus;
}

EmulatedWire::EmulatedWire(size_t hosts, const WireShape& shape, WireCpus cpus)
    : cpus_(std::move(cpus)) {
  gain_namespace_rights();
  std::vector<Descriptor> tunnels;
  in_another_thread([&] {
    for (size_t host = 0; host < hosts; ++host) {
      if (unshare(CLONE_NEWNET) != 0) throw_errno("make a network namespace for the wire");
      namespaces_.emplace_back(open("/proc/thread-self/ns/net", O_RDONLY | O_CLOEXEC),
                               "open a network namespace");
      tunnels.push_back(set_up_host(host, shape));
    }
  });
  const auto router = [=](size_t, std::span<const std::byte> packet) {
    return route(packet, hosts);
  };
  relay_.emplace(std::move(tunnels), router, shape, cpus_.relay);
}

size_t EmulatedWire::checked(size_t host) const {
  if (host < namespaces_.size()) return host;
  throw Error(Status::internal_error, "a wire of {} hosts has no host {}", namespaces_.size(),
              host);
}

void EmulatedWire::enter_network(size_t host) const {
  if (setns(namespaces_[checked(host)].get(), CLONE_NEWNET) != 0) throw_errno("enter a host");
}

void EmulatedWire::enter(size_t host) const {
  enter_network(host);
  mount_own_sysfs();
  if (!cpus_.hosts.empty()) keep_to_cpus(cpus_.hosts[host]);
}

// All handshakes are under way together, so that they take one round trip.
EmulatedWire::Streams EmulatedWire::connect(size_t from, size_t to, size_t count) const {
  Streams streams;
  in_another_thread([&] {
    sockaddr_in far{.sin_family = AF_INET, .sin_addr = address_of(to)};
    auto* address = reinterpret_cast<sockaddr*>(&far);
    socklen_t length = sizeof far;
    const timeval timeout{.tv_sec = 30};
    enter_network(to);
    const Descriptor listener = open_stream(0);
    if (bind(listener.get(), address, length) != 0 || listen(listener.get(), count) != 0 ||
        getsockname(listener.get(), address, &length) != 0 ||
        setsockopt(listener.get(), SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout) != 0) {
      throw_errno("listen on the wire");
    }
    enter_network(from);
    while (streams.senders.size() < count) {
      const int sender = streams.senders.emplace_back(open_stream(SOCK_NONBLOCK)).get();
      if (::connect(sender, address, length) != 0 && errno != EINPROGRESS) {
        throw_errno("connect across the wire");
      }
      fcntl(sender, F_SETFL, 0);
    }
    while (streams.receivers.size() < count) {
      const Descriptor& receiver = streams.receivers.emplace_back(
          accept4(listener.get(), nullptr, nullptr, SOCK_CLOEXEC), "accept across the wire");
      const timeval never{};  // it has inherited the listener's timeout
      setsockopt(receiver.get(), SOL_SOCKET, SO_RCVTIMEO, &never, sizeof never);
    }
  });
  return streams;
}

}  // namespace weft
