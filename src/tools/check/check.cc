// `weft check`: does data cross every NIC, intact and fast enough?
#include <cstdlib>

#include "base/settings_values.h"
#include "tools/check/report.h"
#include "tools/check/survey.h"
#include "tools/command.h"
#include "tools/installation.h"
#include "tools/launcher.h"
#include "tools/loaded_plugin.h"
#include "tools/output.h"
#include "tools/team/fork.h"

namespace weft {
namespace {

struct CheckOptions {
  SurveyPlan plan;
  MeetingOptions meeting;
  bool json = false;
};

int conclude(const Findings& findings) { return findings.all_well() ? 0 : exit_failure; }

int check_loopback(const CheckOptions& options) {
  prefer_loopback();
  if (!options.json) print("Checking {} between two processes on this host", options.plan.plugin);
  const auto body = [&](Team& team, std::string&) {
    const Findings findings = survey(team, options.plan);
    if (team.is_hub()) (options.json ? print_json_report : print_loopback_report)(findings);
    return conclude(findings);
  };
  return fork_team(2, body).status;
}

Meeting plan_meeting(const CheckOptions& options, const std::optional<Meeting>& launched) {
  const SurveyPlan& plan = options.plan;
  Meeting meeting = options.meeting.applied_to(launched);
  meeting.patience = plan.join_timeout;
  meeting.terms =
      format("check --peers {} --min-speed {} --time {} --link-timeout {}", plan.peers,
             plan.floor_megabits, time_text(plan.duration), time_text(plan.link_timeout));
  return meeting;
}

int check_cluster(const CheckOptions& options, const std::optional<Meeting>& launched) {
  Team team = meet(plan_meeting(options, launched));
  const Findings findings = survey(team, options.plan);
  // A launcher merges everyone's output, and ends the job when the first rank fails.
  if (team.is_hub() || !launched) {
    (options.json ? print_json_report : print_cluster_report)(findings);
  }
  team.exchange(std::string_view(), options.plan.join_timeout);
  return conclude(findings);
}

int check(CheckOptions options) {
  if (options.plan.plugin.empty()) options.plan.plugin = own_library();
  // A fused device, or a standby, would cover for a bad NIC.
  setenv("WEFT_RAILS", "1", 1);
  setenv("WEFT_STANDBY", "off", 1);
  prepare_for_plugin();
  const std::optional<Meeting> launched = launcher_meeting();
  const bool alone = !launched && !options.meeting.given();
  return alone ? check_loopback(options) : check_cluster(options, launched);
}

}  // namespace

Command check_command() {
  const auto options = std::make_shared<CheckOptions>();
  SurveyPlan& plan = options->plan;
  Command command{
      .name = "check",
      .summary = "Verify and time every NIC, and exit 1 if a link is slow or dead",
      .examples =
          "weft check                       # two processes on this host\n"
          "weft check --root node1          # type it on node1 and on one other host\n"
          "srun --ntasks-per-node 1 weft check\n"
          "mpirun --map-by node -n 8 weft check --min-speed 90G",
      .options = {count_option("--peers", "The most peers that each rank meets", 1, most_ranks,
                               plan.peers),
                  speed_option("--min-speed", "Mark links below this, such as 90G",
                               plan.floor_megabits),
                  time_option("--time", "How long each stream runs", plan.duration),
                  time_option("--timeout", "How long to wait for a missing rank",
                              plan.join_timeout),
                  time_option("--link-timeout", "How long before a link counts as dead",
                              plan.link_timeout),
                  path_option("--plugin", "FILE", "Check this plugin instead of Weft", plan.plugin),
                  flag("--json", "Print JSON", options->json)},
      .run = [options] { return check(*options); }};
  options->meeting.add_to(command.options);
  return command;
}

}  // namespace weft
