#include "host/interfaces.h"

#include <arpa/inet.h>
#include <ifaddrs.h>
#include <linux/if_addr.h>
#include <net/if.h>
#include <netdb.h>
#include <netinet/in.h>

#include <algorithm>
#include <bit>
#include <cerrno>
#include <cstring>
#include <functional>
#include <memory>
#include <span>
#include <thread>

#include "base/clock.h"
#include "base/settings_filter.h"
#include "base/status.h"
#include "host/descriptor.h"
#include "host/environment.h"
#include "host/files.h"

namespace weft {
namespace {

constexpr std::array<uint8_t, 12> ipv4_prefix = {0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff};

// Linux looks for a duplicate of a new IPv6 address for up to 2 s.
constexpr Time tentative_timeout = 5s;

uint8_t prefix_bits(const sockaddr* netmask) {
  const std::optional<IpAddress> mask = netmask ? IpAddress::from(*netmask) : std::nullopt;
  if (!mask) return 128;
  int bits = netmask->sa_family == AF_INET ? 80 : 0;  // the zeros that begin a mapped address
  for (const uint8_t byte : mask->bytes) bits += std::popcount(byte);
  return bits;
}

// NCCL takes a value of one character as unset.
std::string_view nccl_variable(const char* name) {
  const std::string_view value = variable(name);
  return value.size() > 1 ? value : "";
}

bool are_partners(const Interface& one, const Interface& other) {
  return one.name != other.name && !one.address.is_link_local() &&
         (one.has_on_subnet(other.address) || other.has_on_subnet(one.address));
}

// The kernel's IFA_F_ flags for an IPv6 address, which getifaddrs leaves out.
unsigned flags_of(const Interface& interface, std::span<const std::string> if_inet6) {
  std::string digits;
  for (const uint8_t byte : interface.address.bytes) digits += format("{:02x}", byte);
  for (const std::string& line : if_inet6) {
    if (!line.starts_with(digits) || !line.ends_with(' ' + interface.name)) continue;
    return leading_number<unsigned>(fields(line, " ").at(4), 16).value_or(0);
  }
  return 0;
}

// Every address of every running interface, but for those that another host on the link turned out
// to have. The kernel lists IPv4 before IPv6, and tentative addresses go last.
std::vector<Interface> all_addresses() {
  ifaddrs* first = nullptr;
  if (getifaddrs(&first) != 0) throw_errno("list the network interfaces");
  const std::unique_ptr<ifaddrs, void (*)(ifaddrs*)> owner(first, freeifaddrs);
  const std::string_view family = nccl_variable("NCCL_SOCKET_FAMILY");
  const auto if_inet6 = fields(read_file("/proc/thread-self/net/if_inet6").value_or(""), "\n");
  std::vector<Interface> found;
  for (const ifaddrs* entry = first; entry != nullptr; entry = entry->ifa_next) {
    if (entry->ifa_addr == nullptr || (entry->ifa_flags & IFF_RUNNING) == 0) continue;
    const std::optional<IpAddress> address = IpAddress::from(*entry->ifa_addr);
    if (!address) continue;
    if (family == (address->is_ipv4() ? "AF_INET6" : "AF_INET")) continue;
    Interface one{entry->ifa_name, *address, prefix_bits(entry->ifa_netmask)};
    if (address->is_link_local()) one.index = if_nametoindex(entry->ifa_name);
    const unsigned flags = flags_of(one, if_inet6);
    one.tentative = (flags & (IFA_F_TENTATIVE | IFA_F_OPTIMISTIC)) == IFA_F_TENTATIVE;
    if ((flags & IFA_F_DADFAILED) == 0) found.push_back(std::move(one));
  }
  std::ranges::stable_partition(found, std::logical_not(), &Interface::tentative);
  for (Interface& one : found) {
    one.shares_subnet = std::ranges::any_of(
        found, [&](const Interface& other) { return are_partners(one, other); });
  }
  return found;
}

// NCCL_COMM_ID is "host:port" or "[IPv6 address]:port".
std::optional<IpAddress> bootstrap_root() {
  std::string_view id = nccl_variable("NCCL_COMM_ID");
  if (id.empty()) return {};
  id = id.starts_with('[') ? id.substr(1, id.find_first_of("%]") - 1) : id.substr(0, id.find(':'));
  addrinfo* first = nullptr;
  if (getaddrinfo(std::string(id).c_str(), nullptr, nullptr, &first) != 0) return {};
  const std::optional<IpAddress> address = IpAddress::from(*first->ai_addr);
  freeaddrinfo(first);
  return address;
}

// The first wanted address of each interface.
template <class Predicate>
std::vector<Interface> select(const std::vector<Interface>& addresses, Predicate wanted) {
  std::vector<Interface> chosen;
  for (const Interface& candidate : addresses) {
    const auto same_name = [&](const Interface& other) { return other.name == candidate.name; };
    if (wanted(candidate) && std::none_of(chosen.begin(), chosen.end(), same_name)) {
      chosen.push_back(candidate);
    }
  }
  return chosen;
}

std::vector<Interface> choose_as_nccl(const std::vector<Interface>& addresses) {
  // Every NIC that is up has a link-local address, whether or not it leads anywhere.
  const auto named = [&](std::string_view filter, bool link_local = false) {
    return select(addresses, [&](const Interface& it) {
      return it.address.is_link_local() == link_local && NicFilter(filter).passes(it.name);
    });
  };
  const auto named_in_any_scope = [&](std::string_view filter) {
    const std::vector<Interface> routable = named(filter);
    return routable.empty() ? named(filter, true) : routable;
  };
  if (const auto filter = nccl_variable("NCCL_SOCKET_IFNAME"); !filter.empty()) {
    return named_in_any_scope(filter);
  }

  std::vector<Interface> chosen = named("ib");
  if (const auto root = chosen.empty() ? bootstrap_root() : std::nullopt) {
    chosen = select(addresses, [&](const Interface& it) { return it.has_on_subnet(*root); });
  }
  if (chosen.empty()) chosen = named_in_any_scope("^docker,lo,virbr");
  for (const char* filter : {"docker", "lo", "virbr"}) {
    if (chosen.empty()) chosen = named(filter);
  }
  return chosen;
}

}  // namespace

std::optional<IpAddress> IpAddress::from(const sockaddr& address) {
  IpAddress result;
  if (address.sa_family == AF_INET6) {
    std::memcpy(result.bytes.data(), &reinterpret_cast<const sockaddr_in6&>(address).sin6_addr, 16);
  } else if (address.sa_family == AF_INET) {
    std::copy(ipv4_prefix.begin(), ipv4_prefix.end(), result.bytes.begin());
    std::memcpy(&result.bytes[12], &reinterpret_cast<const sockaddr_in&>(address).sin_addr, 4);
  } else {
    return {};
  }
  return result;
}

unsigned IpAddress::to_sockaddr(uint16_t port, sockaddr_storage& out, unsigned interface) const {
  const auto store = [&out](const auto& address) {
    out = {};
    std::memcpy(&out, &address, sizeof address);
    return sizeof address;
  };
  if (is_ipv4()) {
    sockaddr_in address{.sin_family = AF_INET, .sin_port = htons(port)};
    std::memcpy(&address.sin_addr, &bytes[12], 4);
    return store(address);
  }
  sockaddr_in6 address{.sin6_family = AF_INET6, .sin6_port = htons(port)};
  std::memcpy(&address.sin6_addr, bytes.data(), 16);
  if (is_link_local()) address.sin6_scope_id = interface;
  return store(address);
}

std::string IpAddress::text() const {
  std::array<char, INET6_ADDRSTRLEN> text{};
  return is_ipv4() ? inet_ntop(AF_INET, &bytes[12], text.data(), text.size())
                   : inet_ntop(AF_INET6, bytes.data(), text.data(), text.size());
}

bool IpAddress::is_ipv4() const {
  return std::equal(ipv4_prefix.begin(), ipv4_prefix.end(), bytes.begin());
}

bool IpAddress::shares_prefix(const IpAddress& other, unsigned bits) const {
  for (unsigned i = 0; i < bytes.size(); ++i) {
    const uint8_t difference = bytes[i] ^ other.bytes[i];
    if (difference != 0) return 8 * i + std::countl_zero(difference) >= bits;
  }
  return true;
}

std::vector<Interface> usable_interfaces() {
  const auto deadline = SteadyClock::now() + tentative_timeout;
  for (;;) {
    std::vector<Interface> chosen = choose_as_nccl(all_addresses());
    if (std::ranges::none_of(chosen, &Interface::tentative) || SteadyClock::now() > deadline) {
      return chosen;
    }
    std::this_thread::sleep_for(50ms);
  }
}

std::vector<Interface> in_ipv6(const std::vector<Interface>& interfaces) {
  return select(all_addresses(), [&](const Interface& other) {
    const auto first = std::ranges::find(interfaces, other.name, &Interface::name);
    return first != interfaces.end() && first->address.is_ipv4() && other.address.needs_ipv6() &&
           !other.tentative;
  });
}

std::vector<Interface> subnet_partners(const Interface& interface) {
  return select(all_addresses(), [&](const Interface& it) { return are_partners(interface, it); });
}

}  // namespace weft
