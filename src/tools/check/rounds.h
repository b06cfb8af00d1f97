// How the ranks of `weft check` pair up, and how they tell one another what happened.
#pragma once

#include "tools/check/findings.h"
#include "tools/team/team.h"

namespace weft {

struct SurveyPlan {
  std::string plugin;
  size_t peers = 15;  // that each rank meets, at most
  size_t floor_megabits = 0;
  std::chrono::microseconds duration = std::chrono::milliseconds(250);  // of one stream
  std::chrono::microseconds link_timeout = std::chrono::seconds(15);
  std::chrono::microseconds join_timeout = std::chrono::seconds(60);

  SteadyClock::duration link_budget() const { return link_timeout + 3 * duration; }
  // How long to wait for a rank that is at work on a link.
  SteadyClock::duration patience() const { return link_budget() + join_timeout; }
};

// The ranks meet in a round-robin tournament, which `plan.peers` may cut short.
size_t rounds_of(const SurveyPlan& plan, size_t ranks);
// Empty if `rank` rests in that round, or either of the two has failed.
std::optional<size_t> partner_of(const Findings& findings, size_t rank, size_t round);

// Ranks tell one another things as tab-separated fields of printable text.
class Fields {
 public:
  explicit Fields(std::string_view text);

  bool empty() const { return next_ >= fields_.size(); }
  std::string text();
  size_t number();

 private:
  std::vector<std::string_view> fields_;
  size_t next_ = 0;
};

// The same as Team::exchange, and a rank that says nothing is marked as failed.
std::vector<std::optional<std::string>> share_outcome(Team& team, const SurveyPlan& plan,
                                                      Findings& findings, std::string_view mine);

// What the two ends of a link said of it, in the same words at both. Empty if all went well.
std::string joint_error(const std::string& one, const std::string& other);

}  // namespace weft
