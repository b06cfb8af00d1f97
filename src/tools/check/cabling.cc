#include "tools/check/cabling.h"

#include <algorithm>
#include <tuple>

namespace weft {
namespace {

constexpr const char* mtu_advice =
    "; small packets cross and large ones do not, so check the MTU of both NICs and of every "
    "switch port between them";

// What the contacts show of how the hosts are joined.
class Cabling {
 public:
  Cabling(const Contacts& contacts, const Findings& findings) : findings_(findings) {
    for (const auto& [route, contact] : contacts) {
      if (contact.loses_large_packets) narrow_.insert(end_of(route));
      if (!findings.is_cabled(route)) continue;
      if (contact.error.empty()) {
        joined_.emplace(route.from, route.to);
        working_.insert(end_of(route));
        reached_[port_of(route)].insert(port_of(route.reversed()));
      } else if (findings.has_both_nics(route) &&
                 findings.sending_nic(route)->traits.has_address_of(
                     findings.receiving_nic(route)->traits)) {
        twins_.insert(port_of(route));
      }
    }
  }

  // Whether either NIC got only small packets through to the other rank, on any of its tries.
  bool has_wrong_mtu(Route route) const {
    return narrow_.contains(end_of(route)) || narrow_.contains(end_of(route.reversed()));
  }

  // Whether the sending NIC is no port at all. An address that another host has too is private
  // to each, like that of a container bridge or a management controller.
  bool is_unused(Route route) const {
    const CheckedNic* nic = findings_.sending_nic(route);
    const Port port = port_of(route);
    return nic != nullptr && !reached_.contains(port) &&
           (nic->traits.is_virtual || twins_.contains(port));
  }

  // Whether a job loses nothing by it that a preferred pair does not connect.
  bool excuses(Route route) const {
    if (!joined_.contains({route.from, route.to}) || has_wrong_mtu(route)) return false;
    if (!findings_.has_both_nics(route)) return is_spare_rail(route);
    return !findings_.joins_neighbours(route) && is_accounted_for(route) &&
           is_accounted_for(route.reversed());
  }

 private:
  // A NIC, by its host's network and its rail, so that the ranks of one host count once.
  using Port = std::pair<std::string_view, size_t>;
  // A rank's rail, towards another rank.
  using End = std::tuple<size_t, size_t, size_t>;

  Port port_of(Route route) const { return {findings_.ranks[route.from].network, route.rail}; }
  static End end_of(Route route) { return {route.from, route.rail, route.to}; }

  bool is_accounted_for(Route route) const {
    return working_.contains(end_of(route)) || is_cabled_directly(port_of(route)) ||
           is_unused(route);
  }

  std::optional<Port> only_one_reached_by(Port port) const {
    const auto found = reached_.find(port);
    if (found == reached_.end() || found->second.size() != 1) return std::nullopt;
    return *found->second.begin();
  }

  bool is_cabled_directly(Port port) const {
    const auto other = only_one_reached_by(port);
    return other && only_one_reached_by(*other) == port;
  }

  // A NIC without a link is not listed, so a missing one is a fault unless its like is unused. Two
  // ranks may both lack a bridge, or the rails that pairing by subnet has left over.
  bool is_spare_rail(Route route) const {
    if (findings_.sending_nic(route) != nullptr) return is_unused(route);
    if (findings_.receiving_nic(route) != nullptr) return is_unused(route.reversed());
    return route.crosses() || route.rail >= findings_.port_rails;
  }

  const Findings& findings_;
  std::set<std::pair<size_t, size_t>> joined_;  // ranks with some link that works
  std::set<End> working_;
  std::set<End> narrow_;
  std::map<Port, std::set<Port>> reached_;  // on other hosts
  std::set<Port> twins_;
};

}  // namespace

void judge_cabling(const Contacts& contacts, Findings& findings) {
  const Cabling cabling(contacts, findings);
  std::set<RankRail> dead;
  for (const auto& [route, contact] : contacts) {
    if (contact.error.empty() || !contact.preferred) continue;
    if (!cabling.excuses(route)) {
      findings.readings[route].error =
          contact.error + (cabling.has_wrong_mtu(route) ? mtu_advice : "");
      dead.emplace(route.from, route.rail);
    } else if (cabling.is_unused(route)) {
      findings.unused.emplace(route.from, route.rail);
    }
  }
  for (const RankRail& nic : dead) findings.unused.erase(nic);
}

}  // namespace weft
