// `weft stats`: what the user's running jobs are doing on each rail.
#include <unistd.h>

#include <optional>
#include <thread>

#include "base/status.h"
#include "tools/command.h"
#include "tools/json.h"
#include "tools/output.h"
#include "tools/stats_jobs.h"

namespace weft {
namespace {

struct StatsOptions {
  bool watch = false;
  bool json = false;
  bool prometheus = false;
  std::chrono::microseconds interval = std::chrono::seconds(1);
};

// Bytes per second sent and received since `before`. Empty for a rail that is new since then.
std::optional<std::array<double, 2>> rates(const Jobs& before, const Jobs& now, int pid,
                                           const RailKey& key) {
  if (!before.contains(pid) || !before.at(pid).rails.contains(key)) return std::nullopt;
  const std::chrono::duration<double> time = now.at(pid).asked - before.at(pid).asked;
  const RailCounts& first = before.at(pid).rails.at(key);
  const RailCounts& second = now.at(pid).rails.at(key);
  if (second[0] < first[0] || second[1] < first[1]) return std::nullopt;  // it was loaded anew
  return std::array{(second[0] - first[0]) / time.count(), (second[1] - first[1]) / time.count()};
}

void print_plain(const Jobs& before, const Jobs& now) {
  if (now.empty()) return print("None of your processes on this host is using Weft.");
  std::vector<Row> rails = {{"PID", "PROGRAM", "DEVICE", "RAIL", "PROVIDER", "SENT", "RECEIVED",
                             "SENDING", "RECEIVING", "RETRIES", "ERRORS", "FAILOVERS"}};
  std::string remarks;
  for (const auto& [pid, job] : now) {
    for (const auto& [key, counts] : job.rails) {
      const auto rate = rates(before, now, pid, key);
      rails.push_back({format("{}", pid), job.program, key.device, key.rail, key.provider,
                       si_text(counts[0], "B"), si_text(counts[1], "B"),
                       rate ? si_text((*rate)[0], "B/s") : "-",
                       rate ? si_text((*rate)[1], "B/s") : "-", format("{}", counts[2]),
                       format("{}", counts[3]), format("{}", counts[4])});
    }
    if (!job.answered)
      remarks += format("{} does not answer: is it stopped, or stuck in a driver?\n", pid);
    for (const auto& [peer, silence] : job.silent_milliseconds) {
      remarks += format("{} awaits {} pid {} on {} ({}), silent for {}\n", pid, peer.host, peer.pid,
                        peer.device, peer.phase, si_text(silence / 1e3, "s"));
    }
  }
  print_table(rails, "<<<<<>");
  print_text(remarks);
}

Json job_json(const Jobs& before, const Jobs& now, int pid) {
  const Job& job = now.at(pid);
  const auto rail_json = [&](const std::pair<const RailKey, RailCounts>& rail) {
    const auto& [key, counts] = rail;
    Json json =
        Json::object({{"device", key.device}, {"rail", key.rail}, {"provider", key.provider}});
    for (size_t i = 0; i < counts.size(); ++i) json.set(counter_names[i].key, counts[i]);
    const auto rate = rates(before, now, pid, key);
    json.set("sent_bytes_per_second", rate ? Json((*rate)[0]) : Json());
    json.set("received_bytes_per_second", rate ? Json((*rate)[1]) : Json());
    return json;
  };
  const auto await_json = [](const std::pair<const AwaitKey, uint64_t>& await) {
    const auto& [peer, silence] = await;
    return Json::object({{"device", peer.device},
                         {"host", peer.host},
                         {"pid", peer.pid},
                         {"phase", peer.phase},
                         {"silent_seconds", silence / 1e3}});
  };
  return Json::object({{"pid", pid},
                       {"program", job.program},
                       {"answered", job.answered},
                       {"rails", Json::array(job.rails, rail_json)},
                       {"awaited", Json::array(job.silent_milliseconds, await_json)}});
}

void print_json(const Jobs& before, const Jobs& now, bool one_line) {
  const Json jobs = Json::array(now, [&](auto& job) { return job_json(before, now, job.first); });
  print("{}", Json::object({{"processes", jobs}}).text(one_line));
}

std::string label(const char* name, std::string_view value) {
  std::string text = format(",{}=\"", name);
  for (const char c : value) {
    if (c == '"' || c == '\\') text += '\\';
    text += c;
  }
  return text + '"';
}

void print_prometheus(const Jobs& jobs) {
  const auto announce = [](std::string_view name, const char* type, const char* meaning) {
    print("# HELP weft_{0} {1}.\n# TYPE weft_{0} {2}", name, meaning, type);
  };
  announce("up", "gauge", "Whether the process answered");
  for (const auto& [pid, job] : jobs) {
    print("weft_up{{pid=\"{}\"{}}} {:d}", pid, label("program", job.program), job.answered);
  }
  for (size_t i = 0; i < counter_names.size(); ++i) {
    const std::string name = format("rail_{}_total", counter_names[i].key);
    announce(name, "counter", counter_names[i].meaning);
    for (const auto& [pid, job] : jobs) {
      for (const auto& [key, counts] : job.rails) {
        print("weft_{}{{pid=\"{}\"{}{}{}}} {}", name, pid, label("device", key.device),
              label("rail", key.rail), label("provider", key.provider), counts[i]);
      }
    }
  }
  announce("peer_silent_seconds", "gauge", "How long an awaited peer has been silent");
  for (const auto& [pid, job] : jobs) {
    for (const auto& [peer, silence] : job.silent_milliseconds) {
      print("weft_peer_silent_seconds{{pid=\"{}\"{}{},peer_pid=\"{}\"{}}} {}", pid,
            label("device", peer.device), label("peer_host", peer.host), peer.pid,
            label("phase", peer.phase), silence / 1e3);
    }
  }
}

int stats(const StatsOptions& options) {
  if (options.prometheus && (options.json || options.watch)) {
    throw Error(Status::invalid_argument, "--prometheus goes with neither --json nor --watch");
  }
  Jobs now = ask_jobs();
  if (options.prometheus) {
    print_prometheus(now);
    return 0;
  }
  do {
    const Jobs before = now;
    if (options.watch || !before.empty()) {
      std::this_thread::sleep_for(options.interval);
      now = ask_jobs();
    }
    if (options.json) {
      print_json(before, now, options.watch);
      continue;
    }
    constexpr const char* clear_screen = "\033[H\033[J";
    if (options.watch) print_text(isatty(STDOUT_FILENO) != 0 ? clear_screen : "\n");
    print_plain(before, now);
  } while (options.watch);
  return 0;
}

}  // namespace

Command stats_command() {
  const auto options = std::make_shared<StatsOptions>();
  return {.name = "stats",
          .summary = "Show each rail's traffic and the awaited peers of your running jobs",
          .examples = "weft stats --watch\nweft stats --json\nweft stats --prometheus > weft.prom",
          .options = {flag("--watch", "Repeat until interrupted", options->watch),
                      time_option("--interval", "The time over which rates are taken",
                                  options->interval),
                      flag("--json", "Print JSON; with --watch, a line each time", options->json),
                      flag("--prometheus", "Print Prometheus's text format", options->prometheus)},
          .run = [options] { return stats(*options); }};
}

}  // namespace weft
