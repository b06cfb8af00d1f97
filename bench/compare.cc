#include "compare.h"

#include <sys/stat.h>
#include <sys/utsname.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <list>
#include <map>

#include "base/status.h"
#include "hosts.h"
#include "meter_process.h"
#include "nccl_copy.h"
#include "tools/wire/host.h"

namespace weft::bench {
namespace {

// Plain sockets give a rate and no latency, so they take part from this size on.
constexpr size_t smallest_limited = 16 << 20;

void print(const std::string& text) {
  fputs(text.c_str(), stdout);
  fflush(stdout);
}

std::string describe_host() {
  const std::vector<std::string> models = find_lines("/proc/cpuinfo", "model name");
  utsname system{};
  uname(&system);
  return format("{} CPUs ({}), Linux {}", allowed_cpus().size(),
                models.empty() ? system.machine : models[0].substr(models[0].find(':') + 2),
                system.release);
}

std::string make_log_directory(std::string path) {
  if (!path.empty()) {
    if (mkdir(path.c_str(), 0777) != 0 && errno != EEXIST) checked(-1, "make " + path);
    return path;
  }
  const char* parent = getenv("TMPDIR");
  path = format("{}/weft-nccl-bench.XXXXXX", parent != nullptr ? parent : "/tmp");
  if (mkdtemp(path.data()) == nullptr) checked(-1, "make " + path);
  return path;
}

class Comparison {
 public:
  explicit Comparison(CompareOptions options)
      : options_(std::move(options)), cpus_(deal_cpus(options_.meter)) {
    results_ = {options_.command, describe_host(), options_.meter.ranks,
                cpus_.hosts.empty() ? 0 : static_cast<unsigned>(cpus_.hosts[0].size())};
    for (const std::string& text : options_.contenders) enter(parse_contender(text));
    choose_baselines();
    // A dispatch is judged by the all-to-all of the same bytes.
    const auto asked = [&](Op op) { return std::ranges::count(options_.ops, op_name(op)) > 0; };
    if (asked(Op::dispatch) && !asked(Op::all_to_all)) {
      options_.ops.emplace_back(op_name(Op::all_to_all));
    }
  }

  bool run() {
    if (const auto& wire = options_.meter.wire)
      results_.wire = check_wire(results_.ranks, *wire, cpus_);
    save();  // a file that cannot be written should fail before the work, not after it
    start_meters();
    print(table_heading(results_));
    for (const std::string& op : options_.ops) {
      for (const size_t bytes : options_.sizes) {
        const Point point{parse_op(op), bytes};
        measure(point);
        print(table_lines(results_, point));
        save();
      }
    }
    return results_.failures.empty();
  }

 private:
  using Samples = std::map<const MeterProcess*, std::vector<Sample>>;

  bool takes_part(const std::string& label) const {
    return std::ranges::count(contenders_, label, &Contender::label) > 0;
  }

  void enter(Contender contender) {
    if (takes_part(contender.label)) {
      throw Error(Status::invalid_argument, "two contenders are called '{}'", contender.label);
    }
    results_.contenders.push_back({contender.label, "did not start"});
    contenders_.push_back(std::move(contender));
  }

  void choose_baselines() {
    for (const std::string& label : options_.baselines) {
      if (!takes_part(label)) throw Error(Status::invalid_argument, "no contender '{}'", label);
    }
    results_.baselines = options_.baselines;
    for (const char* label : {"socket", "socket-best"}) {
      if (options_.baselines.empty() && takes_part(label)) results_.baselines.emplace_back(label);
    }
  }

  // Contenders that have a set-up in common share its meter.
  MeterProcess* meter_of(const Setup& setup) {
    const auto found = std::ranges::find(meters_, setup, &MeterProcess::setup);
    return found == meters_.end() ? nullptr : &*found;
  }

  void start_meters() {
    const double start = wall_seconds();
    const std::string logs = make_log_directory(options_.logs);
    MeterOptions options = options_.meter;
    options.largest_bytes = std::ranges::max(options_.sizes);
    if (options.nccl.empty()) options.nccl = find_nccl();
    for (const Contender& contender : contenders_) {
      for (const Setup& setup : contender.setups) {
        options.log_prefix = format("{}/meter{}", logs, meters_.size());
        if (meter_of(setup) == nullptr) meters_.emplace_back(setup, options);
      }
    }
    for (MeterProcess& meter : meters_) {
      survive(meter, "starting", [&] { meter.await_start(start + options_.start_timeout); });
    }
    for (size_t i = 0; i < contenders_.size(); ++i) {
      const MeterProcess& meter = *meter_of(contenders_[i].setups[0]);
      if (meter.running()) results_.contenders[i].transport = meter.description();
      print(format("{}: {}\n", contenders_[i].label, results_.contenders[i].transport));
    }
    print(format("{} ranks on {}\nStarted in {:.1f} s, logging to {}\n\n", results_.ranks,
                 results_.host, wall_seconds() - start, logs));
  }

  template <class Step>
  void survive(const MeterProcess& meter, std::string_view doing, Step step) {
    try {
      step();
    } catch (const Error& error) {
      const auto owner = std::ranges::find_if(contenders_, [&](const Contender& contender) {
        return std::ranges::count(contender.setups, meter.setup()) > 0;
      });
      results_.failures.push_back(
          format("{} ({}), {}: {}", owner->label, meter.setup().text(), doing, error.what()));
      print(format("FAILED {}\n", results_.failures.back()));
    }
  }

  void measure(Point point) {
    const std::string doing = format("{} of {}", op_name(point.op), size_text(point.bytes));
    Samples samples;
    const double start = wall_seconds();
    for (unsigned round = 0; round < options_.rounds; ++round) {
      const double allowed = options_.point_time * static_cast<double>(samples.size());
      if (allowed > 0 && wall_seconds() - start > allowed) break;
      for (MeterProcess& meter : meters_) {
        if (!meter.running()) continue;
        if (meter.setup().streams > 0 && point.bytes < smallest_limited) continue;
        if (point.op == Op::dispatch && meter.setup().plugin == "none") continue;  // it has no puts
        const double deadline = wall_seconds() + options_.duration + options_.timeout;
        survive(meter, doing, [&] {
          const Sample sample = meter.measure(point, options_.duration, deadline);
          samples[&meter].push_back(sample);
        });
      }
      meters_.reverse();  // so that a drift in the machine's speed favours nobody
    }
    for (size_t i = 0; i < contenders_.size(); ++i) record(point, i, samples);
  }

  void record(Point point, size_t index, const Samples& samples) {
    const Contender& contender = contenders_[index];
    std::vector<Row> rows;
    for (const Setup& setup : contender.setups) {
      const MeterProcess* meter = meter_of(setup);
      if (!meter->running() || !samples.contains(meter)) continue;
      Row row{point, contender.label, contender.setups.size() > 1 ? setup.text() : ""};
      for (const Sample& sample : samples.at(meter)) {
        row.seconds.push_back(sample.seconds);
        row.cores += sample.cores / static_cast<double>(samples.at(meter).size());
      }
      rows.push_back(std::move(row));
      results_.contenders[index].idle_cores = meter->idle_cores();
    }
    if (!rows.empty()) results_.rows.push_back(std::ranges::min(rows, {}, &Row::time));
  }

  void save() const {
    if (!options_.json.empty()) replace_file(options_.json, to_json(results_));
    if (!options_.svg.empty()) replace_file(options_.svg, to_svg(results_));
  }

  CompareOptions options_;
  WireCpus cpus_;
  std::vector<Contender> contenders_;  // in the order of results_.contenders
  std::list<MeterProcess> meters_;
  Results results_;
};

}  // namespace

bool compare(CompareOptions options) { return Comparison(std::move(options)).run(); }

}  // namespace weft::bench
