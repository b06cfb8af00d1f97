#include "tools/check/rounds.h"

#include <algorithm>

#include "base/settings_values.h"
#include "base/text.h"

namespace weft {
namespace {

// By the circle method. With an odd count, partner `count` is a rest.
size_t circle_for(size_t count) { return count + count % 2 - 1; }

size_t opposite_of(size_t rank, size_t round, size_t count) {
  const size_t circle = circle_for(count);
  if (rank == circle) return round * ((circle + 1) / 2) % circle;
  const size_t opposite = (round + circle - rank) % circle;
  return opposite == rank ? circle : opposite;
}

}  // namespace

size_t rounds_of(const SurveyPlan& plan, size_t ranks) {
  return std::min(plan.peers, circle_for(ranks));
}

std::optional<size_t> partner_of(const Findings& findings, size_t rank, size_t round) {
  const std::vector<CheckedRank>& ranks = findings.ranks;
  const size_t partner = opposite_of(rank, round, ranks.size());
  if (partner == ranks.size() || !ranks[rank].error.empty() || !ranks[partner].error.empty()) {
    return std::nullopt;
  }
  return partner;
}

Fields::Fields(std::string_view text) : fields_(split(text, '\t')) {}

std::string Fields::text() { return empty() ? "" : printable(fields_[next_++]); }

size_t Fields::number() { return parse_count(text()).value_or(0); }

std::vector<std::optional<std::string>> share_outcome(Team& team, const SurveyPlan& plan,
                                                      Findings& findings, std::string_view mine) {
  auto outcomes = team.exchange(mine, plan.patience());
  for (size_t rank = 0; rank < team.size(); ++rank) {
    std::string& error = findings.ranks[rank].error;
    if (!outcomes[rank] && error.empty()) error = "stopped answering";
  }
  return outcomes;
}

std::string joint_error(const std::string& one, const std::string& other) {
  const auto [first, second] = std::minmax(one, other);
  return first + (first.empty() ? "" : "; ") + second;
}

}  // namespace weft
