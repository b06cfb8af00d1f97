// `weft bench`: plugins side by side, through their tables, without NCCL or a GPU.
#include <algorithm>
#include <cstdlib>
#include <numeric>

#include "base/settings_values.h"
#include "tools/bench/report.h"
#include "tools/command.h"
#include "tools/installation.h"
#include "tools/output.h"
#include "tools/team/fork.h"
#include "tools/team/meet.h"
#include "tools/wire/check.h"

namespace weft {
namespace {

constexpr std::string_view trial_kinds = "latency, bandwidth, one-sided, connections, all-to-all";

struct BenchOptions {
  std::vector<std::string> plugins;
  std::string only;
  std::string data = "random";
  std::vector<size_t> sizes = {8, 64 << 10, 512 << 10, 4 << 20};
  std::vector<size_t> put_sizes = {64, 7 << 10};
  std::vector<size_t> pairs = {2048};
  std::vector<size_t> processes = {4};
  size_t repeats = 5;
  size_t device = 0;
  size_t table = NetTable::newest;
  std::chrono::microseconds duration = 100ms;
  std::chrono::microseconds patience = 60s;
  std::string root;
  std::optional<WireShape> wire;
  bool json = false;
};

struct Trial {
  std::string_view kind;
  size_t processes;
  std::function<std::vector<Figure>(const Bench&)> run;
};

std::vector<Trial> chosen_trials(const BenchOptions& options) {
  std::vector<Trial> trials = {
      {"latency", 2, [&](const Bench& bench) { return bench.latency(options.sizes); }},
      {"bandwidth", 2, [&](const Bench& bench) { return bench.bandwidth(options.sizes); }}};
  // Few other plugins offer it on every network, so they are not asked unless the user says so.
  if (!options.only.empty() || options.plugins == std::vector{own_library()}) {
    trials.push_back(
        {"one-sided", 2, [&](const Bench& bench) { return bench.one_sided(options.put_sizes); }});
  }
  for (const size_t pairs : options.pairs) {
    trials.push_back({"connections", 2, [=](const Bench& it) { return it.connections(pairs); }});
  }
  for (const size_t processes : options.processes) {
    if (options.root.empty()) trials.push_back({"all-to-all", processes, &Bench::all_to_all});
  }
  if (options.only.empty()) return trials;

  const std::string only = lower_case(options.only);
  const auto kinds = split(only, ',');
  for (const std::string_view kind : kinds) {
    if (std::any_of(trials.begin(), trials.end(), [&](auto& it) { return it.kind == kind; }))
      continue;
    throw Error(Status::invalid_argument,
                "--only takes some of {} (the last on one host only), not '{}'", trial_kinds,
                printable(kind));
  }
  std::erase_if(trials,
                [&](auto& it) { return std::count(kinds.begin(), kinds.end(), it.kind) == 0; });
  return trials;
}

// Both hosts must be about to run the same trial, with the same plugin's turn.
Team meet_other_host(const BenchOptions& options, const Trial& trial, size_t turn) {
  std::string terms = format("bench {}, plugin {} of {}, --repeat {}", trial.kind, turn + 1,
                             options.plugins.size(), options.repeats);
  for (const size_t size : options.sizes) terms += format(" --size {}", size);
  for (const size_t pairs : options.pairs) terms += format(" --pairs {}", pairs);
  for (const size_t size : options.put_sizes) {
    if (trial.kind == "one-sided") terms += format(" --put-size {}", size);
  }
  Team team = meet({.root = options.root, .terms = terms, .patience = options.patience});
  team.barrier(options.patience);
  return team;
}

// A line of "name<tab>unit<tab>value" for each figure.
std::string measure(const BenchOptions& options, const Trial& trial, size_t turn, Team& team) {
  LoadedPlugin plugin(options.plugins[turn], options.table);
  if (options.device >= plugin.devices().size()) {
    throw Error(Status::invalid_usage, "there is no device {}: the plugin has {}", options.device,
                plugin.devices().size());
  }
  std::string text;
  // TCP needs some round trips to open its window.
  const auto warm_up =
      std::max(options.duration / 4, options.wire ? 16 * options.wire->round_trip : 0us);
  const Bench bench{team,    plugin,           static_cast<int>(options.device), options.duration,
                    warm_up, options.patience, parse_contents(options.data)};
  for (const Figure& figure : trial.run(bench)) {
    text += format("{}\t{}\t{}\n", figure.name, figure.unit, figure.value);
  }
  return text;
}

// Empty if the trial failed.
std::vector<Figure> run_trial(const BenchOptions& options, const Trial& trial, size_t turn) {
  const bool remote = !options.root.empty();
  std::optional<EmulatedWire> wire;
  if (options.wire) {
    wire.emplace(trial.processes, *options.wire, WireCpus::deal(trial.processes));
    wire->spin(true);
  }
  const TeamResult result =
      fork_team(remote ? 1 : trial.processes, [&](Team& team, std::string& text) {
        if (remote) team = meet_other_host(options, trial, turn);
        if (wire) wire->enter(team.rank());
        text = measure(options, trial, turn, team);
        return 0;
      });
  std::vector<Figure> figures;
  for (const std::string_view line : split(result.text, '\n')) {
    const auto cells = split(line, '\t');
    if (result.status != 0 || cells.size() != 3) continue;
    figures.push_back({std::string(cells[0]), std::string(cells[1]),
                       std::strtod(std::string(cells[2]).c_str(), nullptr)});
  }
  return figures;
}

void prepare_wire(const BenchOptions& options, BenchReport& report) {
  if (!options.root.empty()) {
    throw Error(
        Status::invalid_argument,
        "--root measures a real network, so it takes no --rate, --round-trip or --flow-rate");
  }
  setenv("NCCL_SOCKET_IFNAME", wire_interface, 1);
  report.set_wire(check_wire(2, *options.wire, WireCpus::deal(2)));
}

int bench(BenchOptions options) {
  if (options.plugins.empty()) options.plugins = {"weft"};
  std::replace(options.plugins.begin(), options.plugins.end(), std::string("weft"), own_library());
  if (options.root.empty()) prefer_loopback();
  prepare_for_plugin();

  const std::vector<Trial> trials = chosen_trials(options);
  BenchReport report(options.plugins, parse_contents(options.data));
  if (options.wire) prepare_wire(options, report);
  bool complete = true;
  for (const Trial& trial : trials) {
    complain(format("measuring {}", trial.kind));
    std::vector<size_t> turns(options.plugins.size());
    std::iota(turns.begin(), turns.end(), 0);
    // The order turns round each time, so that a drift in the machine favours nobody.
    for (size_t repeat = 0; repeat < options.repeats; ++repeat) {
      std::erase_if(turns, [&](size_t turn) {
        const std::vector<Figure> figures = run_trial(options, trial, turn);
        for (const Figure& figure : figures) report.add(turn, figure);
        if (figures.empty())
          complain(format("{} failed with {}", trial.kind, options.plugins[turn]));
        return figures.empty();
      });
      std::reverse(turns.begin(), turns.end());
    }
    complete = complete && turns.size() == options.plugins.size();
  }
  options.json ? report.print_json() : report.print_plain();
  return complete ? 0 : exit_failure;
}

Option wire_option(const WireOption& option, std::optional<WireShape>& wire) {
  return {option.name, option.value, option.help,
          [&](const std::string& text) { option.set(wire, text); }};
}

}  // namespace

Command bench_command() {
  const auto options = std::make_shared<BenchOptions>();
  return {
      .name = "bench",
      .summary = "Measure and compare plugins through their tables, without a GPU",
      .examples =
          "weft bench\n"
          "weft bench --plugin weft --plugin /opt/amazon/ofi-nccl/lib/libnccl-net-ofi.so\n"
          "weft bench --only connections,all-to-all --pairs 205,2048 --processes 20,64\n"
          "weft bench --only one-sided --put-size 64,7K,1M\n"
          "weft bench --only latency,bandwidth --rate 10Gbit/s --round-trip 1ms\n"
          "weft bench --only bandwidth --rate 1Gbit/s --size 1M --data bf16\n"
          "weft bench --only bandwidth --root node1   # type it on node1 and on one other host",
      .options =
          {list_option("--plugin", "FILE", "A plugin; ratios are to the first one [weft]",
                       options->plugins),
           text_option("--only", "TRIAL,...", format("Some of {}", trial_kinds), options->only),
           sizes_option("--size", "Message sizes", 8, 1 << 30, options->sizes),
           text_option("--data", "KIND",
                       "What messages hold: random, bf16, autocast or zeros [random]",
                       options->data),
           sizes_option("--put-size", "Sizes of puts and gets", 8, 1 << 30, options->put_sizes),
           counts_option("--pairs", "Connection pairs to one peer", 1, 1 << 16, options->pairs),
           counts_option("--processes", "Processes to connect all to all", 2, 256,
                         options->processes),
           count_option("--repeat", "Runs of each trial", 1, 1000, options->repeats),
           time_option("--time", "How long each run times each size", options->duration),
           count_option("--device", "The device's number", 0, 1023, options->device),
           count_option("--table", "The table's version [the newest]", abi::oldest_net,
                        abi::newest_net, options->table),
           text_option("--root", "HOST[:PORT]", "Run between this host and another", options->root),
           wire_option(rate_option, options->wire), wire_option(round_trip_option, options->wire),
           wire_option(flow_rate_option, options->wire),
           time_option("--timeout", "How long before a stalled trial fails", options->patience),
           flag("--json", "Print JSON, with every run", options->json)},
      .run = [options] { return bench(*options); }};
}

}  // namespace weft
