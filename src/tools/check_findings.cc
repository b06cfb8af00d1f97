#include "tools/check_findings.h"

#include <algorithm>

#include "tools/traffic.h"

namespace weft {
namespace {

// A link is slow below this share of what the better links of its kind carry.
constexpr double slow_share = 0.6;
constexpr double better_links = 0.75;

// A NIC without a link is often not listed at all, so names count for more than places. Hosts that
// name their NICs differently, and have as many, are matched in order.
void place_nics(CheckedRank& rank, const std::vector<std::string>& rails) {
  rank.nic_on_rail.assign(rails.size(), std::nullopt);
  std::vector<size_t> strangers;
  for (size_t nic = 0; nic < rank.nics.size(); ++nic) {
    const size_t rail = std::find(rails.begin(), rails.end(), rank.nics[nic].name) - rails.begin();
    if (rail < rails.size() && !rank.nic_on_rail[rail]) {
      rank.nic_on_rail[rail] = nic;
    } else {
      strangers.push_back(nic);
    }
  }
  const bool in_order = !strangers.empty() && rank.nics.size() == rails.size();
  auto next = strangers.begin();
  for (size_t rail = 0; rail < rails.size(); ++rail) {
    if (in_order) rank.nic_on_rail[rail] = rail;
    if (!rank.nic_on_rail[rail] && next != strangers.end()) rank.nic_on_rail[rail] = *next++;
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

size_t Findings::fullest_rank() const {
  return std::ranges::max_element(ranks, {}, [](auto& it) { return it.nics.size(); }) -
         ranks.begin();
}

void Findings::lay_rails() {
  for (const CheckedNic& nic : ranks[fullest_rank()].nics) rails.push_back(nic.name);
  for (CheckedRank& rank : ranks) place_nics(rank, rails);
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
