#include "host/egress.h"

#include <net/if.h>
#include <netinet/in.h>
#include <sys/socket.h>

#include <algorithm>
#include <atomic>
#include <tuple>

#include "base/log.h"
#include "host/descriptor.h"
#include "host/files.h"

namespace weft {
namespace {

constexpr uint16_t discard_port = 9;
// 192.0.0.8, which RFC 7600 keeps from ever being assigned.
constexpr IpAddress dummy_address{{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff, 192, 0, 0, 8}};

// Connecting it only chooses a route, which never leads through a router. It is empty if there is
// none.
Descriptor datagram_socket(const IpAddress& to, const Interface* through = nullptr) {
  sockaddr_storage address{};
  const socklen_t size = to.to_sockaddr(discard_port, address);
  Descriptor result(socket(address.ss_family, SOCK_DGRAM | SOCK_CLOEXEC, 0), "open a socket");
  const int yes = 1;
  setsockopt(result.get(), SOL_SOCKET, SO_DONTROUTE, &yes, sizeof yes);
  if (through != nullptr && !bind_to_nic(result.get(), *through)) return {};
  if (connect(result.get(), reinterpret_cast<sockaddr*>(&address), size) != 0) return {};
  return result;
}

std::optional<IpAddress> source_towards(const IpAddress& peer) {
  sockaddr_storage source{};
  socklen_t size = sizeof source;
  getsockname(datagram_socket(peer).get(), reinterpret_cast<sockaddr*>(&source), &size);
  return IpAddress::from(reinterpret_cast<sockaddr&>(source));
}

// Then the NIC drops whatever comes from an address that is routed through another.
bool filters_strictly(const Interface& nic) {
  const auto mode = [](const std::string& name) {
    return read_line("/proc/sys/net/ipv4/conf/" + name + "/rp_filter");
  };
  return nic.address.is_ipv4() && std::max(mode("all"), mode(nic.name)) == "1";
}

}  // namespace

bool bind_to_nic(int socket, const Interface& nic) {
  const std::string device = nic.name.substr(0, nic.name.find(':'));  // without an alias
  return setsockopt(socket, SOL_SOCKET, SO_BINDTODEVICE, device.data(), device.size()) == 0;
}

bool must_bind(const Interface& nic, const IpAddress& peer) {
  if (!nic.shares_subnet || !nic.has_on_subnet(peer)) return false;
  // An address of this host's is its own source.
  const std::optional<IpAddress> source = source_towards(peer);
  if (!source || source == nic.address || source == peer) return false;

  const bool strict = filters_strictly(nic);
  if (!strict && datagram_socket(peer, &nic)) return true;
  if (static std::atomic<bool> told; !told.exchange(true)) {
    log::info("{} shares a subnet with {}, which sends for both unless routing rules part them: {}",
              nic.name, source->text(),
              strict ? "rp_filter is 1, and would have to be 0 or 2"
                     : "this kernel does not let Weft bind a socket to a NIC");
  }
  return false;
}

// An ARP request names its sender's NIC, and all who hear it correct an entry that is over a second
// old. Nobody answers for the dummy address, so the kernel asks three times, a second apart, and
// the datagram that causes this never leaves.
void announce_nics(const Interface& nic, const IpAddress& peer) {
  if (!peer.is_ipv4()) return;  // IPv6 lets only an address's own NIC answer for it
  std::vector<Interface> nics = subnet_partners(nic);
  nics.push_back(nic);
  for (const Interface& from : nics) {
    // Our entry for the peer has to exist by the time that the peer corrects it.
    for (const IpAddress& to : {peer, dummy_address}) {
      send(datagram_socket(to, &from).get(), "", 0, MSG_DONTWAIT);
    }
  }
}

}  // namespace weft
