#include "meter_group.h"

#include <algorithm>
#include <numeric>
#include <sstream>

#include "host/environment.h"
#include "host/files.h"
#include "nccl_log.h"

namespace weft::bench {
namespace {

// A new program, so that LD_LIBRARY_PATH and LD_PRELOAD can differ between contenders. Weft
// starts as a job would start it.
std::vector<std::string> meter_command(const Setup& setup, const MeterOptions& options) {
  std::vector<std::string> words;
  if (setup.is_own_weft) words = {weft_command(), "run", "--"};
  words.insert(words.end(), {resolve_path("/proc/self/exe"), "serve"});
  const auto add = [&](const char* option, const auto& value, const char* unit = "") {
    const std::string text = format("{}{}", value, unit);
    if (!text.empty()) words.insert(words.end(), {option, text});
  };
  add("--ranks", options.ranks);
  add("--cpus-per-rank", options.cpus_per_rank);
  add("--largest", options.largest_bytes);
  add("--data", name_of(options.contents));
  add("--streams", setup.streams);
  add("--plugin", setup.plugin);
  add("--network", setup.network);
  add("--nccl", options.nccl);
  add("--log-prefix", options.log_prefix);
  if (options.seat) add("--seat", format("{},{}", options.seat->rank, options.seat->gpu));
  if (const std::optional<WireShape>& wire = options.wire) {
    add(rate_option.name, wire->megabits, "Mbit/s");
    add(round_trip_option.name, wire->round_trip.count(), "us");
    if (wire->flow_megabits > 0) add(flow_rate_option.name, wire->flow_megabits, "Mbit/s");
    add(congestion_option.name, wire->congestion_control);
  }
  return words;
}

// The site's choice of network gives way to the contender's. What the user typed comes last.
std::vector<std::string> meter_environment(const Setup& setup, const MeterOptions& options) {
  std::vector<std::string> settings;
  if (options.seat || setup.is_own_weft) {
    if (!setup.network.empty()) settings = {"NCCL_NET_PLUGIN=none", "NCCL_NET=" + setup.network};
    if (!setup.plugin.empty()) {
      settings = {"NCCL_NET_PLUGIN=" + setup.plugin,
                  setup.is_own_weft ? "NCCL_NET=Libfabric" : "NCCL_NET"};
    }
    // Meters end by being killed, and the dumps of that would mislead a later `weft why`.
    settings.push_back("WEFT_DUMP_DIR=" +
                       options.log_prefix.substr(0, options.log_prefix.rfind('/')));
  }
  if (options.seat) {
    // Weft's profiles go by the size of the job, and the launcher's figures are of other processes.
    settings.push_back(format("RANK={}", options.seat->rank));
    settings.push_back(format("WORLD_SIZE={}", options.ranks));
    // Weft would share the CPUs among all the contenders, though only one runs at a time.
    if (variable("WEFT_CPUS").empty())
      settings.push_back(format("WEFT_CPUS={}", options.cpu_share));
  }
  settings.emplace_back("NCCL_COMM_ID");  // every contender would listen at that address
  settings.insert(settings.end(), setup.environment.begin(), setup.environment.end());
  return settings;
}

}  // namespace

MeterGroup::Process::Process(const Setup& setup, const MeterOptions& options)
    : seat(options.seat),
      child(meter_command(setup, options), meter_environment(setup, options), meter_descriptor) {}

MeterGroup::MeterGroup(Cluster& cluster, Setup setup, MeterOptions options)
    : cluster_(cluster), setup_(std::move(setup)), options_(std::move(options)) {
  if (!cluster_.on_real_hosts()) processes_.emplace_back(setup_, options_);
  for (const Seat seat : cluster_.seats()) {
    options_.seat = seat;
    processes_.emplace_back(setup_, options_);
  }
}

void MeterGroup::connect(double deadline) {
  const std::string id = joined(replies("loaded ", deadline), "");  // only rank 0 has one
  for (const Process& process : processes_) process.child.write_line(id);
}

void MeterGroup::await_start(double deadline) { description_ = replies("ready ", deadline).at(0); }

// NCCL's Socket transport has none, even where NCCL has chosen it by itself.
bool MeterGroup::has_puts() const {
  return setup_.streams == 0 && description_.find(" over Socket") == std::string::npos;
}

// Ranks that are processes cannot watch a clock and stop together. So a first turn of one operation
// tells them how many to make, unless that operation is as long as a turn.
Sample MeterGroup::measure(Point point, double duration, double timeout) {
  if (next_turn_.point != point) next_turn_ = {point, duration};
  const bool is_trial = cluster_.on_real_hosts() && next_turn_.expected == 0;
  // A trial warms up too.
  Sample sample = take_turn(next_turn_, is_trial ? 2 * timeout : timeout);
  next_turn_.expected = sample.seconds;
  if (is_trial && sample.seconds < duration) sample = take_turn(next_turn_, timeout);
  next_turn_.expected = sample.seconds;
  return sample;
}

// An operation takes as long as its slowest rank.
Sample MeterGroup::take_turn(const Turn& turn, double timeout) {
  for (const Process& process : processes_) {
    process.child.write_line(format("{} {} {} {}", op_name(turn.point.op), turn.point.bytes,
                                    turn.duration, turn.expected));
  }
  const std::vector<std::string> all = replies("timed ", wall_seconds() + turn.duration + timeout);
  Sample whole;
  for (const std::string& reply : all) {
    Sample sample;
    std::istringstream(reply) >> sample.seconds >> sample.cores >> idle_cores_;
    whole.seconds = std::max(whole.seconds, sample.seconds);
    whole.cores += sample.cores / static_cast<double>(all.size());
  }
  return whole;
}

std::vector<std::string> MeterGroup::replies(std::string_view keyword, double deadline) {
  const double wait = std::max(0.0, deadline - wall_seconds());
  std::vector<std::string> own;
  for (Process& process : processes_) own.push_back(own_reply(process, deadline));
  std::vector<std::string> all = cluster_.share(own, wait);
  // Ranks that were late may only have been waiting for one that failed.
  for (const std::string_view bad : {"failed ", "late "}) {
    const auto found = std::ranges::find_if(all, [&](auto& it) { return it.starts_with(bad); });
    if (found == all.end()) continue;
    running_ = false;
    for (Process& process : processes_) process.child.stop();
    throw MeterFailure(found->substr(bad.size()));
  }
  for (std::string& reply : all) reply.erase(0, keyword.size());
  return all;
}

std::string MeterGroup::own_reply(Process& process, double deadline) const {
  const std::optional<std::string> line = process.child.read_line(deadline);
  if (line && !line->starts_with("failed ")) return *line;
  std::string reply = line                        ? *line
                      : process.child.has_ended() ? "failed " + process.child.stop()
                                                  : "late timed out";
  for (const unsigned rank : ranks_of(process)) {
    const auto lines = find_lines(rank_log(options_.log_prefix, rank), "NCCL WARN");
    if (!lines.empty()) reply += format("; rank {}: {}", rank, lines.front());
  }
  return printable(process.seat ? format("{} (logs: {} on {})", reply,
                                         rank_log(options_.log_prefix, process.seat->rank),
                                         cluster_.host_name())
                                : format("{} (logs: {}.*)", reply, options_.log_prefix));
}

std::vector<unsigned> MeterGroup::ranks_of(const Process& process) const {
  std::vector<unsigned> ranks(process.seat ? 1 : options_.ranks);
  std::iota(ranks.begin(), ranks.end(), process.seat ? process.seat->rank : 0);
  return ranks;
}

std::string MeterGroup::paths() {
  std::vector<std::string> phrases;
  for (const Process& process : processes_) {
    for (const unsigned rank : ranks_of(process)) {
      std::ranges::move(paths_in(rank_log(options_.log_prefix, rank)), std::back_inserter(phrases));
    }
  }
  return paths_text(cluster_.share(distinct(phrases)));
}

}  // namespace weft::bench
