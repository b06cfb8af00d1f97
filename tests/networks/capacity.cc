#include "networks/capacity.h"

#include <algorithm>
#include <limits>

namespace weft::test::networks {
namespace {

bool small_packets_cross(const Hop& hop, const Nic& out, const Nic& in) {
  if (out.stub() || out.segment != in.segment || out.dead || in.dead) return false;
  for (const Address& source : out.addresses) {
    for (const Address& target : in.addresses) {
      if (source.subnet == target.subnet && !hop.from.owns(target) && !hop.to.owns(source)) {
        return true;
      }
    }
  }
  return false;
}

// TCP's two ends agree on segments that fit the smaller MTU.
bool joined(const Hop& hop, const Nic& out, const Nic& in) {
  return small_packets_cross(hop, out, in) &&
         std::min(out.mtu, in.mtu) <= std::min(out.port_mtu, in.port_mtu);
}

// The rate counts Ethernet's header, and the MTU those of IP and of TCP with its timestamps.
double payload_rate(const Host& host, NicSet nics) {
  double sum = 0;
  for (size_t i = 0; i < host.nics.size(); ++i) {
    const Nic& nic = host.nics[i];
    const double headers = (nic.addresses[0].ipv6() ? 40 : 20) + 32;
    if (nics[i]) sum += nic.megabits * (nic.mtu - headers) / (nic.mtu + 14);
  }
  return sum;
}

NicSet reached_by(const Hop& hop, NicSet senders) {
  NicSet reached;
  for (size_t i = 0; i < hop.from.nics.size(); ++i) {
    for (size_t j = 0; j < hop.to.nics.size(); ++j) {
      if (senders[i] && joined(hop, hop.from.nics[i], hop.to.nics[j])) reached.set(j);
    }
  }
  return reached;
}

}  // namespace

// The maximum flow equals the minimum cut. A cut takes some of the sender's NICs, and all of the
// receiver's that the rest reach.
double Hop::capacity(NicSet senders, NicSet receivers) const {
  double least = std::numeric_limits<double>::max();
  for (unsigned long cut = 0; cut <= every_nic.to_ulong(); ++cut) {
    const NicSet reached = reached_by(*this, senders & ~NicSet(cut)) & receivers;
    least = std::min(least, payload_rate(from, cut) + payload_rate(to, reached));
  }
  return least;
}

bool Hop::passes_small_packets() const {
  return std::ranges::any_of(from.nics, [&](const Nic& out) {
    return std::ranges::any_of(to.nics,
                               [&](const Nic& in) { return small_packets_cross(*this, out, in); });
  });
}

}  // namespace weft::test::networks
