#include "comparison.h"

#include <sys/stat.h>
#include <sys/utsname.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>

#include "base/clock.h"
#include "base/settings_values.h"
#include "host/environment.h"
#include "host/files.h"
#include "hosts.h"
#include "nccl_library.h"
#include "tools/output.h"
#include "tools/wire/host.h"

namespace weft::bench {
namespace {

// Plain sockets give a rate and no latency, so they take part from this size on.
constexpr size_t smallest_limited = 16 << 20;

// A contender's variables must not choose another. Without one, each meter that needs it says so.
std::string nccl_of_the_user() try { return find_nccl(); } catch (const Error&) {
  return "";
}

std::string describe_host() {
  const std::vector<std::string> models = find_lines("/proc/cpuinfo", "model name");
  utsname system{};
  uname(&system);
  return format("{} CPUs ({}), Linux {}", allowed_cpus().size(),
                models.empty() ? system.machine : models[0].substr(models[0].find(':') + 2),
                system.release);
}

}  // namespace

std::string make_log_directory(const std::string& wanted, bool is_shared) {
  if (!wanted.empty()) {
    if (mkdir(wanted.c_str(), 0777) != 0 && errno != EEXIST) checked(-1, "make " + wanted);
    if (!is_shared && list_directory(wanted).empty()) return wanted;
  }
  const std::string_view parent = wanted.empty() ? variable("TMPDIR") : wanted;
  std::string path = format("{}/weft-nccl-bench.XXXXXX", parent.empty() ? "/tmp" : parent);
  if (mkdtemp(path.data()) == nullptr) checked(-1, "make " + path);
  return path;
}

Comparison::Comparison(const CompareOptions& options, std::vector<Contender> contenders,
                       Cluster& cluster, bool speaks)
    : options_(options),
      contenders_(std::move(contenders)),
      cluster_(cluster),
      speaks_(speaks),
      results_{.command = options.command,
               .host = describe_host(),
               .ranks = static_cast<unsigned>(options.meter.ranks),
               .baselines = options.baselines,
               .data = std::string(name_of(options.meter.contents)),
               .finished = false} {
  cluster_.describe(results_);
  if (options.is_trial) results_.failures.clear();  // the comparison has named the missing hosts
  for (const Contender& contender : contenders_) {
    results_.contenders.push_back({contender.label, "did not start"});
    if (results_.candidate.empty() && contender.setups[0].is_own_weft) {
      results_.candidate = contender.label;
    }
  }
}

Results Comparison::run() {
  const WireCpus cpus = deal_cpus(options_.meter);
  if (!cpus.hosts.empty()) results_.cpus_per_rank = cpus.hosts[0].size();
  if (const auto& wire = options_.meter.wire)
    results_.wire = check_wire(results_.ranks, *wire, cpus);
  try {
    if (cluster_.on_real_hosts()) cluster_.require_two_hosts();
    claim_files();
  } catch (const SharedFailure& failure) {
    if (speaks_) complain(failure.what());
    results_.failures.emplace_back(failure.what());
    return results_;
  }
  for (const std::string& failure : results_.failures) say(format("FAILED {}\n", failure));
  try {
    save();
    const std::string logs = make_log_directory(options_.logs, cluster_.on_real_hosts());
    check_links(logs);
    start_meters(logs);
    measure_all();
    note_paths();
    results_.finished = true;
  } catch (const SharedFailure& failure) {
    fail(failure.what());
  } catch (const Error& error) {
    speaks_ = true;
    fail(error.what());
  }
  if (!options_.is_trial) conclude();
  return results_;
}

// A file that cannot be written should fail before the work, and not after it.
void Comparison::claim_files() {
  std::vector<std::string> errors;
  try {
    if (cluster_.leads()) options_.outputs.claim();
  } catch (const Error& error) {
    errors.push_back(printable(error.what()));
  }
  for (const std::string& error : cluster_.share(errors)) throw SharedFailure(error);
}

void Comparison::check_links(const std::string& logs) {
  if (!cluster_.on_real_hosts() || results_.candidate.empty() || options_.is_trial) return;
  show_progress("running weft check");
  results_.check = cluster_.check_links(logs + "/check.log", in_seconds(options_.start_timeout));
  for (const std::string& finding : results_.check.findings)
    say(format("weft check: {}\n", finding));
}

void Comparison::start_meters(const std::string& logs) {
  show_progress("starting NCCL for each contender");
  const double start = wall_seconds();
  MeterOptions options = options_.meter;
  options.ranks = results_.ranks;
  options.largest_bytes = std::ranges::max(options_.sizes);
  if (cluster_.on_real_hosts()) {
    options.nccl = cluster_.nccl();
    options.cpu_share = cluster_.cpus_of_a_rank();
  } else if (options.nccl.empty()) {
    options.nccl = nccl_of_the_user();
  }
  for (const Contender& contender : contenders_) {
    for (const Setup& setup : contender.setups) {
      options.log_prefix = format("{}/meter{}", logs, groups_.size());
      if (group_of(setup) == nullptr) groups_.emplace_back(cluster_, setup, options);
    }
  }
  const auto await_all = [&](void (MeterGroup::*step)(double)) {
    const double deadline = wall_seconds() + in_seconds(options_.start_timeout);
    for (MeterGroup& group : groups_) survive(group, "starting", [&] { (group.*step)(deadline); });
  };
  if (cluster_.on_real_hosts()) await_all(&MeterGroup::connect);
  await_all(&MeterGroup::await_start);

  note_paths();
  for (size_t i = 0; i < contenders_.size(); ++i) {
    Entrant& entrant = results_.contenders[i];
    const MeterGroup& group = *group_of(contenders_[i].setups[0]);
    if (group.running()) entrant.transport = group.description();
    say(format("{}: {}{}{}\n", entrant.label, entrant.transport, entrant.paths.empty() ? "" : "; ",
               entrant.paths));
  }
  const std::string shape = cluster_.on_real_hosts() ? results_.shape() + ", with"
                                                     : format("{} ranks on", results_.ranks);
  say(format("{} {}\nStarted in {:.1f} s, logging to {}\n\n", shape, results_.host,
             wall_seconds() - start, logs));
}

void Comparison::measure_all() {
  say(table_heading(results_));
  size_t number = 0;
  for (const std::string& op : options_.ops) {
    show_progress(format("measuring {}, {} of {}", op, ++number, options_.ops.size()));
    for (const size_t bytes : options_.sizes) {
      const Point point{parse_op(op), bytes};
      measure(point);
      say(table_lines(results_, point));
      save();
    }
  }
}

void Comparison::measure(Point point) {
  const std::string doing = format("{} of {}", op_name(point.op), size_text(point.bytes));
  Samples samples;
  const double start = wall_seconds();
  for (size_t round = 0; round < options_.rounds && !is_out_of_time(start, samples.size());
       ++round) {
    for (MeterGroup& group : groups_) {
      if (group.setup().streams > 0 && point.bytes < smallest_limited) continue;
      if (point.op == Op::dispatch && !group.has_puts()) continue;
      survive(group, doing, [&] {
        const Sample sample =
            group.measure(point, in_seconds(options_.duration), in_seconds(options_.timeout));
        samples[&group].push_back(sample);
      });
    }
    groups_.reverse();  // so that a drift in the machine's speed favours nobody
  }
  for (size_t i = 0; i < contenders_.size(); ++i) record(point, i, samples);
}

bool Comparison::is_out_of_time(double start, size_t groups) {
  const double allowed = in_seconds(options_.point_time) * static_cast<double>(groups);
  std::vector<std::string> votes;
  if (allowed > 0 && wall_seconds() - start > allowed) votes.emplace_back("stop");
  return !cluster_.share(votes).empty();
}

void Comparison::record(Point point, size_t index, const Samples& samples) {
  const Contender& contender = contenders_[index];
  std::vector<Row> rows;
  for (const Setup& setup : contender.setups) {
    const MeterGroup* group = group_of(setup);
    if (!group->running() || !samples.contains(group)) continue;
    Row row{point, contender.label, contender.setups.size() > 1 ? setup.text() : ""};
    for (const Sample& sample : samples.at(group)) {
      row.seconds.push_back(sample.seconds);
      row.cores += sample.cores / static_cast<double>(samples.at(group).size());
    }
    rows.push_back(std::move(row));
    results_.contenders[index].idle_cores = group->idle_cores();
  }
  if (!rows.empty()) results_.rows.push_back(std::ranges::min(rows, {}, &Row::time));
}

void Comparison::note_paths() {
  for (size_t i = 0; i < contenders_.size(); ++i) {
    MeterGroup& group = *group_of(contenders_[i].setups[0]);
    if (group.running()) results_.contenders[i].paths = group.paths();
  }
}

void Comparison::conclude() {
  save();
  say(format("\n{}\n", joined(conclusions(results_), "\n")));
  const std::vector<std::string> files = options_.outputs.files();
  if (files.empty() || !cluster_.on_real_hosts()) return;
  say(cluster_.leads() ? format("Wrote {} on {}.\n", joined(files, " and "), cluster_.host_name())
                       : format("Only {} writes files.\n", cluster_.leader_name()));
}

MeterGroup* Comparison::group_of(const Setup& setup) {
  const auto found = std::ranges::find(groups_, setup, &MeterGroup::setup);
  return found == groups_.end() ? nullptr : &*found;
}

template <class Step>
void Comparison::survive(const MeterGroup& group, std::string_view doing, Step step) {
  try {
    if (group.running()) step();
  } catch (const MeterFailure& failure) {
    const auto owner = std::ranges::find_if(contenders_, [&](const Contender& contender) {
      return std::ranges::count(contender.setups, group.setup()) > 0;
    });
    fail(format("{}{}), {}: {}", failure_prefix(owner->label), group.setup().text(), doing,
                failure.what()));
  }
}

void Comparison::fail(const std::string& cause) {
  results_.failures.push_back(cause);
  say(format("FAILED {}\n", cause));
}

void Comparison::save() const {
  if (cluster_.leads()) options_.outputs.write(results_);
}

void Comparison::say(const std::string& text) const {
  if (speaks_) print_text(text);
}

void Comparison::show_progress(const std::string& step) const {
  if (speaks_ && cluster_.on_real_hosts())
    complain(format("{:.0f} s: {}", wall_seconds() - start_, step));
}

}  // namespace weft::bench
