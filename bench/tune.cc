// Each method is tried through a profile that asks for it at every size, beside a Weft that has
// none. So a trial runs just what a job would, and never a protocol that NCCL holds to be unsafe.
#include "tune.h"

#include <sys/stat.h>

#include <algorithm>

#include "base/settings_values.h"
#include "fabric/variables.h"
#include "host/environment.h"
#include "host/files.h"
#include "nccl_log.h"
#include "platform/saved_tuning.h"
#include "tools/output.h"

namespace weft::bench {
namespace {

constexpr const char* usual = "default";
constexpr const char* tuned = "tuned";

// The smallest and the largest size, and the powers of four between them from 1 KiB on.
std::vector<size_t> ladder(const std::vector<size_t>& sizes) {
  const auto [least, most] = std::ranges::minmax(sizes);
  std::vector<size_t> steps = {least};
  for (size_t size = 1 << 10; size < most; size *= 4) {
    if (size > least) steps.push_back(size);
  }
  if (most > least) steps.push_back(most);
  return steps;
}

// A method that has won at two neighbouring sizes. Nothing is assumed beyond a size that was tried.
struct Win {
  TuningRule rule;
  std::array<Point, 2> ends;
  double speedup = 0;  // at the worse end
};

class Trials {
 public:
  Trials(const CompareOptions& options, Setup weft, const Results& compared, Cluster& cluster,
         bool speaks)
      : options_(options),
        weft_(std::move(weft)),
        compared_(compared),
        shape_{compared.ranks, compared.hosts > 0 ? compared.hosts : compared.ranks},
        cluster_(cluster),
        speaks_(speaks) {
    options_.is_trial = true;
    options_.outputs = {};
    options_.baselines = {usual};
    options_.sizes = ladder(options.sizes);
    options_.logs = make_log_directory(options.logs, true);
  }

  bool run(const std::string& file) {
    const std::vector<Method> methods = methods_to_try();
    for (size_t i = 0; i < methods.size(); ++i) {
      say(format("Trying {}, {} of {}", method_text(methods[i]), i + 1, methods.size()));
      try_method(methods[i]);
    }
    if (!wins_.empty()) confirm();
    if (wins_.empty()) {
      say("Nothing beat NCCL's own choices, so there is no profile to save.");
    } else {
      save(file);
    }
    return all_well_;
  }

 private:
  bool is_measured(const TunableCollective& collective) const {
    return std::ranges::count(options_.ops, collective.name) > 0;
  }

  std::vector<Method> methods_to_try() const {
    std::vector<Method> methods;
    for (const TunableCollective& collective : tunable_collectives()) {
      for (const Method method : collective.methods) {
        const bool asked = options_.methods.empty() ||
                           is_one_of(method_text(method), joined(options_.methods, ","));
        if (asked && is_measured(collective) && std::ranges::count(methods, method) == 0) {
          methods.push_back(method);
        }
      }
    }
    return methods;
  }

  void try_method(Method method) {
    CollectiveTuning everywhere;
    for (const TunableCollective& collective : tunable_collectives()) {
      if (!is_measured(collective) || std::ranges::count(collective.methods, method) == 0) continue;
      everywhere.rules.push_back({&collective, method, 0, largest_size});
    }
    const Results results = race(everywhere, false);
    if (!results.failures.empty()) return;
    for (const TuningRule& rule : everywhere.rules) {
      for (size_t step = 0; step + 1 < options_.sizes.size(); ++step) judge(results, rule, step);
    }
  }

  void judge(const Results& results, TuningRule rule, size_t step) {
    const Op op = parse_op(rule.of->name);
    const std::array<Point, 2> ends = {
        {{op, options_.sizes[step]}, {op, options_.sizes[step + 1]}}};
    double speedup = HUGE_VAL;
    for (const Point end : ends) {
      const Row& row = *results.find(end, tuned);
      if (!row.beats(*results.find(end, usual))) return;
      speedup = std::min(speedup, results.speedup(row, usual));
    }
    rule.least_bytes = ends[0].whole_bytes(results.ranks);
    rule.most_bytes = ends[1].whole_bytes(results.ranks);
    Win& best = wins_[{op, step}];
    if (speedup > best.speedup) best = {rule, ends, speedup};
  }

  // The best of several trials may have been lucky, so the winners must win again.
  void confirm() {
    say("Checking the winners together");
    const Results results = race(winners(), speaks_);
    std::erase_if(wins_, [&](const auto& win) {
      return !results.failures.empty() || std::ranges::any_of(win.second.ends, [&](Point end) {
        return results.speedup(*results.find(end, tuned), usual) <= 1;
      });
    });
  }

  CollectiveTuning winners() const {
    CollectiveTuning tuning;
    for (const auto& [place, win] : wins_) {
      TuningRule* last = tuning.rules.empty() ? nullptr : &tuning.rules.back();
      if (last != nullptr && last->of == win.rule.of && last->method == win.rule.method &&
          last->most_bytes == win.rule.least_bytes) {
        last->most_bytes = win.rule.most_bytes;
      } else {
        tuning.rules.push_back(win.rule);
      }
    }
    return tuning;
  }

  // Unless it has failures, the result has both contenders at every point of the rules' operations.
  Results race(const CollectiveTuning& tuning, bool shows_table) {
    CompareOptions options = options_;
    options.ops.clear();
    for (const TuningRule& rule : tuning.rules) options.ops.emplace_back(rule.of->name);
    options.ops = distinct(options.ops);
    Results results =
        Comparison(options, {following(usual, {}), following(tuned, tuning)}, cluster_, shows_table)
            .run();
    for (const std::string& failure : results.failures) {
      if (!shows_table) say("FAILED " + failure);
      all_well_ = false;
    }
    if (!results.finished) throw SharedFailure("the trials did not finish");
    if (results.failures.empty() && !is_tuned(results.contenders[1].paths)) {
      throw SharedFailure(
          "NCCL did not use Weft's tuner, which needs NCCL 2.22 or later, and no other tuner");
    }
    return results;
  }

  // Its profile comes first, so that it hides any earlier tuning of this shape.
  Contender following(const char* label, const CollectiveTuning& tuning) {
    const std::string directory = format("{}/profile{}", options_.logs, ++profiles_);
    checked(mkdir(directory.c_str(), 0777), "make " + directory);
    replace_file(directory + "/trial.profile",
                 "weft-profile 3\nmachine *\n" + tuning_lines(shape_, tuning));
    constexpr std::string_view start = "WEFT_PROFILE_PATH=";
    std::string others(variable("WEFT_PROFILE_PATH"));
    for (const std::string& setting : weft_.environment) {
      if (setting.starts_with(start)) others = setting.substr(start.size());
    }
    Setup setup = weft_;
    setup.environment.emplace_back("NCCL_NET=Libfabric");
    setup.environment.push_back(
        format("{}{}{}{}", start, resolve_path(directory), others.empty() ? "" : ":", others));
    return {label, {setup}};
  }

  // The lines that keep the profile to hosts like these.
  std::string platform_lines() const {
    const Entrant& weft =
        *std::ranges::find(compared_.contenders, compared_.candidate, &Entrant::label);
    std::string lines = format("provider {}\n", provider_family(provider_in(weft.paths)));
    for (std::string machine : cluster_.machines()) {
      // The name is read as a pattern, and may not begin a comment.
      std::ranges::replace_if(
          machine, [](char c) { return std::strchr("#*[\\\"'", c) != nullptr; }, '?');
      lines += format("machine {}\n", machine);
    }
    return lines;
  }

  void save(const std::string& file) {
    const std::string text =
        "weft-profile 3\n" + platform_lines() + tuning_lines(shape_, winners());
    say("\n" + text);
    if (!cluster_.leads()) return;
    claim_file(file);
    replace_file(file, text);
    say(format("Wrote {} on {}. Put it in a directory on WEFT_PROFILE_PATH, on every host.", file,
               cluster_.host_name()));
  }

  void say(const std::string& line) const {
    if (speaks_) print("{}", line);
  }

  CompareOptions options_;
  Setup weft_;
  const Results& compared_;
  CommShape shape_;
  Cluster& cluster_;
  bool speaks_;
  std::map<std::pair<Op, size_t>, Win> wins_;  // by the step of the ladder at which each begins
  size_t profiles_ = 0;
  bool all_well_ = true;
};

}  // namespace

bool tune(const CompareOptions& options, const Setup& weft, const Results& compared,
          Cluster& cluster, bool speaks) {
  try {
    if (!compared.finished || compared.has_failed(compared.candidate)) {
      throw SharedFailure("Weft did not finish the comparison");
    }
    return Trials(options, weft, compared, cluster, speaks).run(options.outputs.profile);
  } catch (const SharedFailure& failure) {
    if (speaks) print("FAILED to tune: {}", failure.what());
    return false;
  }
}

}  // namespace weft::bench
