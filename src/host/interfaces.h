// The host's IP interfaces.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

struct sockaddr;
struct sockaddr_storage;

namespace weft {

// An IPv6 address, or an IPv4 one in its mapped form. It travels in handles as it stands.
struct IpAddress {
  std::array<uint8_t, 16> bytes{};

  // Empty unless the family is AF_INET or AF_INET6.
  static std::optional<IpAddress> from(const sockaddr& address);
  // Returns the length of what it stored. A link-local address needs its interface's `index`.
  unsigned to_sockaddr(uint16_t port, sockaddr_storage& out, unsigned interface = 0) const;
  std::string text() const;
  bool is_ipv4() const;
  // Whether it is in fe80::/10, and so means something only together with an interface.
  bool is_link_local() const { return shares_prefix({{0xfe, 0x80}}, 10); }
  // Whether it is in fc00::/7, which the Internet does not route.
  bool is_unique_local() const { return shares_prefix({{0xfc}}, 7); }
  // Whether only an address of IPv6 that is not link-local can reach it.
  bool needs_ipv6() const { return !is_ipv4() && !is_link_local(); }
  // Whether the first `bits` of the 128 are the same.
  bool shares_prefix(const IpAddress& other, unsigned bits) const;
  bool operator==(const IpAddress&) const = default;
};

struct Interface {
  std::string name;
  IpAddress address;
  uint8_t prefix_bits = 0;     // of the 128, so 120 for an IPv4 /24
  bool shares_subnet = false;  // with another interface of this host
  unsigned index = 0;          // the kernel's, where the address is link-local
  bool tentative = false;      // nothing can bind to it until IPv6 has found no duplicate

  bool has_on_subnet(const IpAddress& other) const {
    return address.shares_prefix(other, prefix_bits);
  }
};

// The running interfaces that NCCL's own sockets would use, each once, in the kernel's order.
// NCCL_SOCKET_IFNAME and NCCL_SOCKET_FAMILY are read as NCCL reads them. Loopback is listed when
// it is asked for or is all there is. Link-local IPv6 addresses count only if the choice
// would otherwise be empty or hold no more than loopback and local bridges. Where an interface has
// only a tentative address, this waits for it for a few seconds.
std::vector<Interface> usable_interfaces();

// The same interfaces under their first routable IPv6 address, for those that have one and are
// listed under IPv4.
std::vector<Interface> in_ipv6(const std::vector<Interface>& interfaces);

// The other running interfaces that have an address on its subnet, usable or not.
std::vector<Interface> subnet_partners(const Interface& interface);

}  // namespace weft
