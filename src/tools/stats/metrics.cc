#include "tools/stats/metrics.h"

#include <algorithm>

#include "base/text.h"
#include "report/text_form.h"

namespace weft {
namespace {

std::string label(const char* name, std::string_view value) {
  std::string text = format(",{}=\"", name);
  for (const char c : value) {
    if (c == '"' || c == '\\') text += '\\';
    text += c;
  }
  return text + '"';
}

// The format wants each metric's samples together.
class Page {
 public:
  Page() {
    declare("up", "gauge", "Whether the process answered");
    for (const RailCounter& counter : rail_counters) {
      declare(format("rail_{}_total", counter.key), "counter", counter.meaning);
    }
    declare("peer_silent_seconds", "gauge", "How long an awaited peer has been silent");
    declare("rail_paths", "gauge", "Paths from this rail to the rails of peers");
    declare("peers", "gauge", "Peers of this device");
    declare("longest_wait_seconds", "gauge", "The longest that a peer has been awaited in vain");
    declare("longest_silence_seconds", "gauge", "The longest that an awaited peer has been silent");
    declare("waiting_seconds_total", "counter", "Time in which any peer was awaited");
    declare("peer_wait_seconds_total", "counter", "Time spent waiting, summed over the peers");
    declare("messages_total", "counter", "Messages finished");
    declare("packing_info", "gauge", "Whether this device compresses and encrypts");
    declare("payload_bytes_total", "counter",
            "Bytes of finished messages and puts, before compression");
    declare("message_seconds", "histogram", "How long a sample of the sends took");
    declare("communicator_operations_total", "counter", "Operations launched");
    declare("communicator_bytes_total", "counter", "Bytes in the operations launched");
    declare("communicator_kernel_seconds_total", "counter", "Time in which a kernel ran");
    declare("communicator_queued_seconds_total", "counter",
            "Time in which a launch awaited the GPU");
    declare("communicator_pending_seconds", "gauge", "The age of the oldest unfinished operation");
  }

  // Samples that follow are this process's.
  void begin(int pid, const Identity& who) {
    pid_ = pid;
    identity_ = (who.rank >= 0 ? label("rank", std::to_string(who.rank)) : "") +
                (who.job.empty() ? "" : label("job_id", who.job));
  }

  void add(const std::string& name, const std::string& labels, auto value,
           const char* suffix = "") {
    std::ranges::find(metrics_, name, &Metric::name)->text +=
        format("weft_{}{}{{pid=\"{}\"{}{}}} {}\n", name, suffix, pid_, labels, identity_, value);
  }

  std::string text() const {
    std::string all;
    for (const Metric& metric : metrics_) all += metric.text;
    return all;
  }

 private:
  struct Metric {
    std::string name;
    std::string text;
  };

  void declare(const std::string& name, const char* type, const char* meaning) {
    metrics_.push_back(
        {name, format("# HELP weft_{0} {1}.\n# TYPE weft_{0} {2}\n", name, meaning, type)});
  }

  std::vector<Metric> metrics_;
  int pid_ = 0;
  std::string identity_;
};

void add_rails(Page& page, const Job& job) {
  for (const auto& [key, counts] : job.rails()) {
    const std::string labels =
        label("device", key.device) + label("rail", key.rail) + label("provider", key.provider);
    for (size_t i = 0; i < counts.size(); ++i) {
      page.add(format("rail_{}_total", rail_counters[i].key), labels, counts[i]);
    }
  }
}

void add_payloads(Page& page, const Job& job) {
  for (const auto& [name, payload] : job.payloads()) {
    const std::string device = label("device", name);
    page.add("packing_info",
             device + label("compress", name_of(payload.packing.compress)) +
                 label("encrypt", payload.packing.encrypted ? "on" : "off"),
             1);
    page.add("payload_bytes_total", device + label("direction", "sent"), payload.sent);
    page.add("payload_bytes_total", device + label("direction", "received"), payload.received);
  }
}

void add_silent_peers(Page& page, const Job& job, size_t most, Time least) {
  const auto awaited = job.awaited();
  std::vector<std::pair<AwaitKey, const PeerReport*>> silent(awaited.begin(), awaited.end());
  std::ranges::stable_sort(silent, std::greater(), [](auto& it) { return it.second->silence; });
  silent.resize(std::min(silent.size(), most));
  for (const auto& [key, peer] : silent) {
    if (peer->silence < least) break;
    page.add("peer_silent_seconds",
             label("device", key.device) + label("peer_host", key.host) +
                 label("peer_pid", std::to_string(key.pid)) + label("phase", key.phase) +
                 (peer->who.rank >= 0 ? label("peer_rank", std::to_string(peer->who.rank)) : ""),
             in_seconds(peer->silence));
  }
}

void add_state(Page& page, const std::string& name, const Report& report) {
  std::map<std::string, std::array<size_t, 3>> paths;  // by rail, and then by state
  std::array<size_t, 2> peers{};                       // connected and lost
  std::vector<Time> waiting;                           // by shard
  Time unmoved{};
  Time silence{};
  for (const DeviceReport& device : report.devices) {
    if (device.name != name) continue;
    waiting.push_back(device.waiting);
    for (const RailReport& rail : device.rails) paths[rail.name];
    for (const PeerReport& peer : device.peers) {
      ++peers[!peer.lost.empty()];
      if (!peer.lost.empty()) continue;
      unmoved = std::max(unmoved, peer.waits.unmoved);
      silence = std::max(silence, peer.silence);
      for (const PathReport& path : peer.paths) ++paths[path.rail][static_cast<size_t>(path.state)];
    }
  }
  const std::string device = label("device", name);
  for (const auto& [rail, counts] : paths) {
    for (const PathState state : {PathState::up, PathState::slow, PathState::down}) {
      page.add("rail_paths", device + label("rail", rail) + label("state", name_of(state)),
               counts[static_cast<size_t>(state)]);
    }
  }
  page.add("peers", device + label("state", "connected"), peers[0]);
  page.add("peers", device + label("state", "lost"), peers[1]);
  page.add("longest_wait_seconds", device, in_seconds(unmoved));
  page.add("longest_silence_seconds", device, in_seconds(silence));
  for (size_t shard = 0; shard < waiting.size(); ++shard) {
    page.add("waiting_seconds_total", device + label("shard", std::to_string(shard)),
             in_seconds(waiting[shard]));
  }
}

void add_totals(Page& page, const std::string& name, const Report& report) {
  Totals totals;
  for (const DeviceReport& device : report.devices) {
    if (device.name == name) totals += device.totals;
  }
  const std::string device = label("device", name);
  const auto add_wait = [&](const char* awaited, Time time) {
    page.add("peer_wait_seconds_total", device + label("awaited", awaited), in_seconds(time));
  };
  add_wait("receive", totals.receive_wait);
  add_wait("data", totals.data_wait);
  add_wait("wire", totals.wire_wait);
  page.add("messages_total", device + label("direction", "sent"), totals.sent_messages);
  page.add("messages_total", device + label("direction", "received"), totals.received_messages);
  uint64_t count = 0;
  for (size_t i = 0; i < Histogram::buckets; ++i) {
    const bool last = i + 1 == Histogram::buckets;
    const std::string limit = last ? "+Inf" : format("{}", in_seconds(Histogram::limit(i)));
    count += totals.message_times.counts[i];
    page.add("message_seconds", device + label("le", limit), count, "_bucket");
  }
  page.add("message_seconds", device, in_seconds(totals.message_times.sum), "_sum");
  page.add("message_seconds", device, count, "_count");
}

// A program may make any number of communicators, so only the first few that are in use have
// series.
void add_communicators(Page& page, const Report& report) {
  constexpr size_t most_communicators = 16;
  std::set<std::pair<uint64_t, int32_t>> shown;
  for (const CommunicatorReport& it : report.communicators) {
    if (it.closed || it.launched == 0 || shown.size() == most_communicators) continue;
    if (!shown.emplace(it.id, it.rank).second) continue;
    const std::string labels = label("communicator", it.id_text()) + label("name", it.name) +
                               label("communicator_rank", std::to_string(it.rank)) +
                               label("ranks", std::to_string(it.ranks));
    page.add("communicator_operations_total", labels, it.launched);
    page.add("communicator_bytes_total", labels, it.bytes);
    if (!it.timed) continue;
    page.add("communicator_kernel_seconds_total", labels, in_seconds(it.kernel_time));
    page.add("communicator_queued_seconds_total", labels, in_seconds(it.queued_time));
    const auto pending = std::ranges::find_if(it.operations, &RecordedOperation::is_pending);
    page.add("communicator_pending_seconds", labels,
             pending == it.operations.end() ? 0 : in_seconds(report.taken - pending->launched));
  }
}

// A report guesses at the kernel that is running by the host's clock, and may guess a little high.
// Prometheus would take the fall for a restart.
void keep_rising(Jobs& now, const Jobs& before) {
  for (auto& [pid, job] : now) {
    if (!before.contains(pid)) continue;
    const std::vector<CommunicatorReport>& earlier = before.at(pid).report.communicators;
    for (size_t i = 0; i < std::min(earlier.size(), job.report.communicators.size()); ++i) {
      CommunicatorReport& it = job.report.communicators[i];
      if (it.id != earlier[i].id) continue;
      it.kernel_time = std::max(it.kernel_time, earlier[i].kernel_time);
      it.queued_time = std::max(it.queued_time, earlier[i].queued_time);
    }
  }
}

}  // namespace

std::string Metrics::scrape() {
  Jobs jobs = ask_jobs(jobs_);
  keep_rising(jobs, jobs_);
  jobs_ = std::move(jobs);
  Page page;
  for (const auto& [pid, job] : jobs_) {
    page.begin(pid, job.report.who);
    page.add("up", label("program", job.program), int{job.answered()});
    add_rails(page, job);
    add_payloads(page, job);
    add_communicators(page, job.report);
    add_silent_peers(page, job, most_peers_, least_silence_);
    for (const std::string& device : job.whole_devices()) {
      add_state(page, device, job.report);
      add_totals(page, device, job.report);
    }
  }
  return page.text();
}

}  // namespace weft
