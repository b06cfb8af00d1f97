// From the command line to a comparison that can run.
#include "compare.h"

#include <algorithm>

#include "base/settings_values.h"
#include "comparison.h"
#include "host/nccl_conf.h"
#include "platform/saved_tuning.h"
#include "tune.h"

namespace weft::bench {
namespace {

constexpr size_t most_local_ranks = 64;
// On a slow network this keeps the default run to a few minutes.
constexpr auto point_time_on_hosts = 2s;

std::vector<Contender> choose_contenders(CompareOptions& options, bool real_hosts) {
  if (options.contenders.empty()) {
    options.contenders = {"weft", "socket", "socket-best", "limit"};
    if (real_hosts) options.contenders = {"weft", "site", "socket"};
  }
  std::vector<Contender> contenders;
  for (const std::string& text : options.contenders) {
    Contender contender = parse_contender(text);
    if (std::ranges::count(contenders, contender.label, &Contender::label) > 0) {
      throw Error(Status::invalid_argument, "two contenders are called '{}'", contender.label);
    }
    if (!contender.setups[0].suits(real_hosts)) {
      throw Error(Status::invalid_argument, "'{}' runs only {}", text,
                  real_hosts ? "on one machine" : "on real hosts: use a launcher or --root");
    }
    contenders.push_back(std::move(contender));
  }
  return contenders;
}

// On real hosts the first baseline is the one that Weft is judged against.
void choose_baselines(CompareOptions& options, const std::vector<Contender>& contenders,
                      bool real_hosts) {
  const auto takes_part = [&](const std::string& label) {
    return std::ranges::count(contenders, label, &Contender::label) > 0;
  };
  for (const std::string& label : options.baselines) {
    if (!takes_part(label)) throw Error(Status::invalid_argument, "no contender '{}'", label);
  }
  if (!options.baselines.empty()) return;
  for (const Contender& contender : contenders) {
    if (real_hosts ? !contender.setups[0].is_own_weft
                   : is_one_of(contender.label, "socket,socket-best")) {
      options.baselines.push_back(contender.label);
    }
  }
}

void choose_ops(std::vector<std::string>& ops) {
  if (ops.empty()) ops.assign(op_names.begin(), op_names.end() - 1);
  // A dispatch is judged by the all-to-all of the same bytes.
  if (std::ranges::count(ops, op_name(Op::dispatch)) > 0) ops.emplace_back(op_name(Op::all_to_all));
  ops = distinct(ops);
}

std::optional<Setup> choose_tuned(const CompareOptions& options,
                                  const std::vector<Contender>& contenders) {
  if (options.outputs.profile.empty()) {
    if (options.methods.empty()) return std::nullopt;
    throw Error(Status::invalid_argument, "--methods needs --tune");
  }
  const auto weft =
      std::ranges::find_if(contenders, [](auto& it) { return it.setups[0].is_own_weft; });
  if (weft == contenders.end())
    throw Error(Status::invalid_argument, "--tune needs the contender weft");
  const auto is_measured = [&](const TunableCollective& it) {
    return std::ranges::count(options.ops, it.name) > 0;
  };
  if (options.sizes.size() < 2 || std::ranges::none_of(tunable_collectives(), is_measured)) {
    throw Error(Status::invalid_argument,
                "--tune needs two sizes, and all-reduce, all-gather or reduce-scatter");
  }
  adopt_nccl_conf();  // the trials add to WEFT_PROFILE_PATH, which may be set there
  return weft->setups[0];
}

// Whatever decides the steps must be the same on every host.
std::string terms_of(const CompareOptions& options) {
  std::vector<std::string> sizes(options.sizes.size());
  std::ranges::transform(options.sizes, sizes.begin(), [](size_t it) { return format("{}", it); });
  return format("compare {} --ops {} --sizes {} --rounds {} --time {} --point-time {} --data {}{}",
                printable(joined(options.contenders, " ")), joined(options.ops, ","),
                joined(sizes, ","), options.rounds, time_text(options.duration),
                time_text(options.point_time), name_of(options.meter.contents),
                options.outputs.profile.empty() ? "" : " --tune " + joined(options.methods, ","));
}

Cluster join_cluster(CompareOptions& options, const std::optional<Meeting>& launched) {
  if (options.meter.wire || options.meter.cpus_per_rank > 0) {
    throw Error(Status::invalid_argument,
                "an emulated wire and --cpus-per-rank are for one machine, and not for real hosts");
  }
  if (options.point_time.count() == 0) options.point_time = point_time_on_hosts;
  Meeting meeting = options.meeting.applied_to(launched);
  meeting.patience = options.start_timeout;
  meeting.terms = terms_of(options);
  return {meeting, options.meter.nccl};
}

Cluster stay_alone(CompareOptions& options) {
  if (options.meeting.ranks() > most_local_ranks) {
    throw Error(Status::invalid_argument, "one machine holds at most {} ranks", most_local_ranks);
  }
  if (options.meeting.ranks() > 0) options.meter.ranks = options.meeting.ranks();
  return {};
}

}  // namespace

std::vector<std::string> Outputs::files() const {
  std::vector<std::string> names = {report, json, svg};
  std::erase(names, "");
  return names;
}

void Outputs::claim() const {
  std::vector<std::string> claimed;
  try {
    for (const std::string& file : files()) {
      claim_file(file);
      claimed.push_back(file);
    }
    // Weft would warn of an empty profile, so its name is only tried.
    if (!profile.empty()) claim_file(profile);
    if (!profile.empty()) unlink(profile.c_str());
  } catch (const Error&) {
    for (const std::string& file : claimed) unlink(file.c_str());
    throw;
  }
}

void Outputs::write(const Results& results) const {
  if (!json.empty()) replace_file(json, to_json(results));
  if (!svg.empty()) replace_file(svg, to_svg(results));
  if (!report.empty()) replace_file(report, to_html(identify ? results : anonymized(results)));
}

bool compare(CompareOptions options) {
  const std::optional<Meeting> launched = launcher_meeting();
  const bool real_hosts = launched || options.meeting.names_a_place();
  std::vector<Contender> contenders = choose_contenders(options, real_hosts);
  choose_baselines(options, contenders, real_hosts);
  choose_ops(options.ops);
  const std::optional<Setup> to_tune = choose_tuned(options, contenders);
  Cluster cluster = real_hosts ? join_cluster(options, launched) : stay_alone(options);
  // A launcher merges everyone's output.
  const bool speaks = cluster.leads() || !launched;
  const Results results = Comparison(options, std::move(contenders), cluster, speaks).run();
  bool succeeded = results.failures.empty();
  if (to_tune && !results.rows.empty())
    succeeded &= tune(options, *to_tune, results, cluster, speaks);
  cluster.part();
  return succeeded;
}

}  // namespace weft::bench
