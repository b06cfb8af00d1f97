#include "tools/check/findings.h"

#include <algorithm>

#include "base/statistics.h"
#include "tools/traffic.h"

namespace weft {
namespace {

// A link is slow below this share of what the better links of its kind carry.
constexpr double slow_share = 0.6;
constexpr double better_links = 0.75;

std::vector<size_t> nics_of_kind(const CheckedRank& rank, bool is_virtual) {
  std::vector<size_t> nics;
  for (size_t nic = 0; nic < rank.nics.size(); ++nic) {
    if (rank.nics[nic].traits.is_virtual == is_virtual) nics.push_back(nic);
  }
  return nics;
}

// Gives the rank further rails. A NIC without a link is often not listed at all, so names count for
// more than places. Hosts that name their ports differently, and have as many, are matched in
// order.
void place_nics(CheckedRank& rank, bool is_virtual, const std::vector<std::string>& rails) {
  const std::vector<size_t> nics = nics_of_kind(rank, is_virtual);
  std::vector<std::optional<size_t>> placed(rails.size());
  std::vector<size_t> strangers;
  for (const size_t nic : nics) {
    const size_t rail = std::find(rails.begin(), rails.end(), rank.nics[nic].name) - rails.begin();
    if (rail < rails.size() && !placed[rail]) {
      placed[rail] = nic;
    } else {
      strangers.push_back(nic);
    }
  }
  const bool in_order = !is_virtual && !strangers.empty() && nics.size() == rails.size();
  auto next = strangers.begin();
  for (size_t rail = 0; rail < rails.size(); ++rail) {
    if (in_order) placed[rail] = nics[rail];
    if (!placed[rail] && next != strangers.end()) placed[rail] = *next++;
    rank.nic_on_rail.push_back(placed[rail]);
  }
}

// The best speed that any NIC on each rail claims. A bad cable often lowers its own NIC's claim.
std::vector<size_t> rated_speeds(const Findings& findings) {
  std::vector<size_t> speeds(findings.rails.size());
  for (const CheckedRank& rank : findings.ranks) {
    for (size_t rail = 0; rail < speeds.size(); ++rail) {
      if (const CheckedNic* nic = rank.nic(rail)) {
        speeds[rail] = std::max(speeds[rail], nic->megabits_per_second);
      }
    }
  }
  return speeds;
}

}  // namespace

bool Findings::joins_neighbours(Route route) const {
  return has_both_nics(route) &&
         sending_nic(route)->traits.is_neighbour_of(receiving_nic(route)->traits) &&
         is_cabled(route);
}

// Virtual NICs have rails of their own, so that a bridge never stands in for a missing port.
void Findings::lay_rails() {
  for (const bool is_virtual : {false, true}) {
    const auto count = [&](const CheckedRank& it) { return nics_of_kind(it, is_virtual).size(); };
    const CheckedRank& fullest = *std::ranges::max_element(ranks, {}, count);
    std::vector<std::string> names;
    for (const size_t nic : nics_of_kind(fullest, is_virtual))
      names.push_back(fullest.nics[nic].name);
    for (CheckedRank& rank : ranks) place_nics(rank, is_virtual, names);
    rails.insert(rails.end(), names.begin(), names.end());
    if (!is_virtual) port_rails = rails.size();
  }
}

void Findings::judge(double floor) {
  const std::vector<size_t> rated = rated_speeds(*this);
  const auto rating_of = [&](Route it) { return std::min(rated[it.rail], rated[it.to_rail]); };
  std::map<size_t, std::vector<double>> by_rating;
  for (const auto& [route, reading] : readings) {
    if (!reading.error.empty() || !is_cabled(route)) continue;
    by_rating[rating_of(route)].push_back(reading.bytes_per_second);
  }
  std::map<size_t, double> least;
  for (const auto& [rating, all] : by_rating) {
    least[rating] = slow_share * quantile(all, better_links);
  }
  for (auto& [route, reading] : readings) {
    const double wanted = std::max(floor, is_cabled(route) ? least[rating_of(route)] : 0);
    reading.verdict = reading.bytes_per_second < wanted ? Verdict::slow : Verdict::ok;
    if (!reading.error.empty()) reading.verdict = Verdict::dead;
  }
}

std::vector<RankRail> Findings::suspects() const {
  struct Tally {
    size_t good = 0;
    size_t bad = 0;

    void count(Verdict verdict) { ++(verdict == Verdict::ok ? good : bad); }
    bool all_bad() const { return good == 0 && bad > 0; }
  };
  struct Tallies {
    Tally sent, received;
  };
  std::map<RankRail, Tallies> tallies;
  for (const auto& [route, reading] : readings) {
    // Where one end has no NIC, the other is not to blame.
    const bool has_from = sending_nic(route) != nullptr;
    const bool has_to = receiving_nic(route) != nullptr;
    if (has_to || !has_from) tallies[{route.from, route.rail}].sent.count(reading.verdict);
    if (has_from || !has_to) tallies[{route.to, route.to_rail}].received.count(reading.verdict);
  }
  std::vector<RankRail> found;
  for (const auto& [nic, tally] : tallies) {
    if (tally.sent.all_bad() || tally.received.all_bad()) found.push_back(nic);
  }
  return found;
}

bool Findings::all_well() const {
  return std::all_of(ranks.begin(), ranks.end(), [](auto& it) { return it.error.empty(); }) &&
         std::all_of(readings.begin(), readings.end(),
                     [](auto& it) { return it.second.verdict == Verdict::ok; });
}

}  // namespace weft
