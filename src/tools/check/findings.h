// What `weft check` has found. Every rank holds the same findings and draws the same conclusions.
#pragma once

#include <compare>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "tools/check/nics.h"

namespace weft {

struct CheckedNic {
  std::string name;
  size_t megabits_per_second = 0;  // as the plugin reports it
  NicTraits traits;
};

struct CheckedRank {
  bool present = false;
  std::string host;
  std::string network;  // the same for ranks with no cable between them
  size_t pid = 0;
  std::string error;  // why it never came, left early or has no NICs
  std::vector<CheckedNic> nics;
  std::vector<std::optional<size_t>> nic_on_rail;

  // Null if it has none there.
  const CheckedNic* nic(size_t rail) const {
    return nic_on_rail[rail] ? &nics[*nic_on_rail[rail]] : nullptr;
  }
};

using RankRail = std::pair<size_t, size_t>;

// One direction between two ranks' NICs.
struct Route {
  size_t rail = 0;  // of the sender
  size_t from = 0;
  size_t to = 0;
  size_t to_rail = 0;

  Route reversed() const { return {to_rail, to, from, rail}; }
  bool crosses() const { return rail != to_rail; }

  // NOLINTNEXTLINE(modernize-use-nullptr): clang-tidy 14 misreads the generated code
  auto operator<=>(const Route&) const = default;
};

// How a try to connect two NICs went. It is the same in both directions.
struct Contact {
  std::string error;
  bool preferred = false;  // the pair was tried first, and is a fault unless it is excused
  bool loses_large_packets = false;
};
using Contacts = std::map<Route, Contact>;

enum class Verdict { ok, slow, dead };

struct Reading {
  double bytes_per_second = 0;
  double latency = 0;  // seconds
  std::string error;
  Verdict verdict = Verdict::ok;
};

struct Findings {
  std::vector<CheckedRank> ranks;
  std::vector<std::string> rails;  // by the NICs' names on the first rank that has them all
  size_t port_rails = 0;           // those that follow are of virtual NICs
  std::map<Route, Reading> readings;
  std::set<RankRail> unused;  // NICs that are no ports, and reach no other host

  // Null where the rank has none on that rail.
  const CheckedNic* sending_nic(Route route) const { return ranks[route.from].nic(route.rail); }
  const CheckedNic* receiving_nic(Route route) const { return sending_nic(route.reversed()); }
  bool has_both_nics(Route route) const { return sending_nic(route) && receiving_nic(route); }
  bool is_cabled(Route route) const { return ranks[route.from].network != ranks[route.to].network; }
  // Whether the NICs are on two hosts and in one subnet.
  bool joins_neighbours(Route route) const;

  // Decides which NIC of each rank is on which rail.
  void lay_rails();
  // Gives each reading its verdict. `floor` is in bytes per second.
  void judge(double floor);
  // The NICs on which all that was sent, or all that was received, went badly.
  std::vector<RankRail> suspects() const;
  bool all_well() const;
};

}  // namespace weft
