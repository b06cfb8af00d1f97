// `weft stats`: what the user's running jobs are doing on each rail.
#include <unistd.h>

#include <optional>
#include <thread>

#include "base/status.h"
#include "report/dump_store.h"
#include "report/dump_writer.h"
#include "report/text_form.h"
#include "tools/command.h"
#include "tools/json.h"
#include "tools/output.h"
#include "tools/stats/listen.h"
#include "tools/stats/metrics.h"

namespace weft {
namespace {

struct StatsOptions {
  bool watch = false;
  bool json = false;
  bool prometheus = false;
  std::optional<std::string> listen;
  std::string dump;
  std::chrono::microseconds interval = std::chrono::seconds(1);
};

Json rank_json(const Identity& who) { return who.rank >= 0 ? Json(who.rank) : Json(); }

// Bytes per second sent and received since `before`. Empty for a rail that is new since then.
std::optional<std::array<double, 2>> rates(const Jobs& before, const Jobs& now, int pid,
                                           const RailKey& key) {
  if (!before.contains(pid) || !before.at(pid).rails().contains(key)) return std::nullopt;
  const double time = in_seconds(now.at(pid).asked - before.at(pid).asked);
  const RailCounts first = before.at(pid).rails().at(key);
  const RailCounts second = now.at(pid).rails().at(key);
  if (second[0] < first[0] || second[1] < first[1]) return std::nullopt;  // it was loaded anew
  return std::array{(second[0] - first[0]) / time, (second[1] - first[1]) / time};
}

// The share of the time since `before` in which a device awaited any peer, for its shard with the
// largest.
std::optional<double> waiting_share(const Jobs& before, const Jobs& now, int pid,
                                    const std::string& name) {
  if (!before.contains(pid) || !before.at(pid).answered()) return std::nullopt;
  const std::vector<DeviceReport>& first = before.at(pid).report.devices;
  const std::vector<DeviceReport>& second = now.at(pid).report.devices;
  std::optional<double> largest;
  for (size_t i = 0; i < std::min(first.size(), second.size()); ++i) {
    const Time waiting = second[i].waiting - first[i].waiting;
    const Time sampled = second[i].sampled - first[i].sampled;
    if (second[i].name != name || sampled <= Time{} || waiting < Time{}) continue;
    largest = std::max(largest.value_or(0), in_seconds(waiting) / in_seconds(sampled));
  }
  return largest;
}

void print_plain(const Jobs& before, const Jobs& now) {
  if (now.empty()) return print("None of your processes on this host is using Weft.");
  std::vector<Row> rails = {{"PID", "PROGRAM", "DEVICE", "RAIL", "PROVIDER", "SENT", "RECEIVED",
                             "SENDING", "RECEIVING", "RETRIES", "ERRORS", "FAILOVERS", "WAITING",
                             "RANK", "JOB"}};
  std::string remarks;
  for (const auto& [pid, job] : now) {
    const Identity& who = job.report.who;
    for (const auto& [key, counts] : job.rails()) {
      const auto rate = rates(before, now, pid, key);
      const auto waiting = waiting_share(before, now, pid, key.device);
      rails.push_back(
          {format("{}", pid), job.program, key.device, key.rail, key.provider,
           si_text(counts[0], "B"), si_text(counts[1], "B"),
           rate ? si_text((*rate)[0], "B/s") : "-", rate ? si_text((*rate)[1], "B/s") : "-",
           format("{}", counts[2]), format("{}", counts[3]), format("{}", counts[4]),
           waiting ? format("{:.0f}%", 100 * *waiting) : "-",
           who.rank >= 0 ? format("{}", who.rank) : "-", who.job.empty() ? "-" : who.job});
    }
    for (const auto& [device, payload] : job.payloads()) {
      if (payload.packing.compress == Choice::off && !payload.packing.encrypted) continue;
      remarks +=
          format("{} on {}: compression {}, encryption {}; {} of payload sent as {}\n", pid, device,
                 name_of(payload.packing.compress), payload.packing.encrypted ? "on" : "off",
                 si_text(payload.sent, "B"), si_text(payload.sent_on_wire, "B"));
    }
    if (!job.answered()) {
      remarks += format("{} does not answer: is it stopped, or stuck in a driver?\n", pid);
    }
    for (const auto& [key, peer] : job.awaited()) {
      remarks += format("{} awaits {} pid {} on {} ({}), silent for {}{}\n", pid, key.host, key.pid,
                        key.device, key.phase, si_text(in_seconds(peer->silence), "s"),
                        peer->who.rank >= 0 ? format("; that is rank {}", peer->who.rank) : "");
    }
  }
  print_table(rails, "<<<<<>");
  print_text(remarks);
}

Json peers_json(const Report& report) {
  Json all = Json::array();
  for (const DeviceReport& device : report.devices) {
    for (const PeerReport& peer : device.peers) {
      all.push_back(Json::object(
          {{"device", device.name},
           {"host", peer.who.host},
           {"pid", peer.who.pid},
           {"rank", rank_json(peer.who)},
           {"job_id", Json::text_or_null(peer.who.job)},
           {"lost", Json::text_or_null(peer.lost)},
           {"receive_wait_seconds", in_seconds(peer.waits.receive)},
           {"data_wait_seconds", in_seconds(peer.waits.data)},
           {"wire_wait_seconds", in_seconds(peer.waits.wire)},
           {"sent_bytes", peer.sent_bytes},
           {"received_bytes", peer.received_bytes},
           {"sent_messages", peer.sent_messages},
           {"received_messages", peer.received_messages},
           {"message_times", Json::array(peer.message_times.counts, std::identity())}}));
    }
  }
  return all;
}

Json device_json(const std::pair<const std::string, Payload>& device) {
  const auto& [name, payload] = device;
  return Json::object({{"device", name},
                       {"compress", name_of(payload.packing.compress)},
                       {"encrypted", payload.packing.encrypted},
                       {"sent_payload_bytes", payload.sent},
                       {"received_payload_bytes", payload.received},
                       {"sent_wire_bytes", payload.sent_on_wire},
                       {"received_wire_bytes", payload.received_on_wire}});
}

Json job_json(const Jobs& before, const Jobs& now, int pid) {
  const Job& job = now.at(pid);
  const auto rail_json = [&](const std::pair<const RailKey, RailCounts>& rail) {
    const auto& [key, counts] = rail;
    Json json =
        Json::object({{"device", key.device}, {"rail", key.rail}, {"provider", key.provider}});
    for (size_t i = 0; i < counts.size(); ++i) json.set(rail_counters[i].key, counts[i]);
    const auto rate = rates(before, now, pid, key);
    json.set("sent_bytes_per_second", rate ? Json((*rate)[0]) : Json());
    json.set("received_bytes_per_second", rate ? Json((*rate)[1]) : Json());
    return json;
  };
  const auto await_json = [](const std::pair<const AwaitKey, const PeerReport*>& await) {
    const auto& [key, peer] = await;
    return Json::object({{"device", key.device},
                         {"host", key.host},
                         {"pid", key.pid},
                         {"rank", rank_json(peer->who)},
                         {"phase", key.phase},
                         {"silent_seconds", in_seconds(peer->silence)}});
  };
  return Json::object({{"pid", pid},
                       {"program", job.program},
                       {"rank", rank_json(job.report.who)},
                       {"job_id", Json::text_or_null(job.report.who.job)},
                       {"answered", job.answered()},
                       {"devices", Json::array(job.payloads(), device_json)},
                       {"rails", Json::array(job.rails(), rail_json)},
                       {"awaited", Json::array(job.awaited(), await_json)},
                       {"peers", peers_json(job.report)}});
}

void print_json(const Jobs& before, const Jobs& now, bool one_line) {
  const Json jobs = Json::array(now, [&](auto& job) { return job_json(before, now, job.first); });
  print("{}", Json::object({{"processes", jobs}}).text(one_line));
}

// The command writes the files, so that a job needs no setting and never writes for a caller.
int save_dumps(const std::string& directory, Time interval) {
  const Jobs before = ask_jobs();
  if (!before.empty()) std::this_thread::sleep_for(interval);
  const std::vector<Dump> dumps = dumps_of(before, ask_jobs(before));
  if (dumps.empty()) complain("none of your processes on this host is using Weft");
  const bool in_store = is_dump_store(directory);
  for (const Dump& dump : dumps) print("{}", printable(write_dump(directory, dump, in_store)));
  return 0;
}

int stats(const StatsOptions& options) {
  if (options.prometheus && (options.json || options.watch)) {
    throw Error(Status::invalid_argument, "--prometheus goes with neither --json nor --watch");
  }
  if (options.listen.has_value() + !options.dump.empty() +
          (options.prometheus || options.json || options.watch) >
      1) {
    throw Error(Status::invalid_argument,
                "--listen and --dump each go with no other form of output");
  }
  if (options.listen) return serve_metrics(*options.listen);
  if (!options.dump.empty()) return save_dumps(options.dump, options.interval);
  if (options.prometheus) {
    print_text(Metrics(SIZE_MAX, Time{}).scrape());
    return 0;
  }
  Jobs now = ask_jobs();
  do {
    const Jobs before = now;
    if (options.watch || !before.empty()) {
      std::this_thread::sleep_for(options.interval);
      now = ask_jobs(before);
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
  const Option listen{"--listen", "[HOST:]PORT",
                      "Serve /metrics, on loopback unless a host is named",
                      [options](const std::string& text) { options->listen = text; }};
  const Option dump =
      path_option("--dump", "DIR", "Save each process's counters and last events, for `weft why`",
                  options->dump);
  return {.name = "stats",
          .summary = "Show each rail's traffic and the awaited peers of your running jobs",
          .examples =
              "weft stats --watch\nweft stats --json\nweft stats --listen 0.0.0.0:9747\n"
              "weft stats --dump /scratch/dumps",
          .options = {flag("--watch", "Repeat until interrupted", options->watch),
                      time_option("--interval", "The time over which rates are taken",
                                  options->interval),
                      flag("--json", "Print JSON; with --watch, a line each time", options->json),
                      flag("--prometheus", "Print Prometheus's text format", options->prometheus),
                      listen, dump},
          .run = [options] { return stats(*options); }};
}

}  // namespace weft
