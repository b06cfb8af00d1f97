#include "tools/stats/jobs.h"

#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstddef>

#include "base/settings_values.h"
#include "base/text.h"
#include "host/files.h"
#include "host/presence.h"
#include "report/text_form.h"
#include "tools/output.h"
#include "tools/timed_socket.h"

namespace weft {
namespace {

constexpr std::chrono::seconds patience{2};

std::optional<TimedSocket> call(const Presence& presence) {
  sockaddr_un address{.sun_family = AF_UNIX};
  const size_t length =
      presence.socket_name.copy(address.sun_path + 1, sizeof address.sun_path - 1);
  return TimedSocket::connect(reinterpret_cast<sockaddr&>(address),
                              offsetof(sockaddr_un, sun_path) + 1 + length, SteadyClock::now());
}

// Anyone can take a name that has another's uid in it, so the kernel is asked who listens.
std::optional<ucred> true_listener(const TimedSocket& socket, const Presence& presence) {
  ucred peer{};
  socklen_t size = sizeof peer;
  const bool known = getsockopt(socket.descriptor(), SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0;
  return known && peer.uid == presence.uid ? std::optional(peer) : std::nullopt;
}

// Returns whether the process gave a report, within the limits.
bool read_reply(Job& job, TimedSocket& socket, SteadyClock::time_point deadline) {
  socket.set_limit(largest_dump);
  const std::optional<std::string> text = socket.receive_all(deadline);
  if (socket.is_past_limit()) {
    complain(format("the report of pid {} is left out: it is larger than the limit of {}",
                    job.report.who.pid, size_text(largest_dump)));
  }
  if (!text) return false;
  if (text->empty()) return true;  // the process is ending
  Report reply;
  try {
    reply = parse_report(*text);
    if (reply.who.pid == 0) throw Error(Status::remote_error, "it names no process");
  } catch (const Error& error) {
    complain(format("the report of pid {} is left out: {}", job.report.who.pid, error.what()));
    return false;
  }
  job.report.who = reply.who;
  job.report.started = reply.started;
  job.report.taken = reply.taken;
  std::ranges::move(reply.devices, std::back_inserter(job.report.devices));
  std::ranges::move(reply.events, std::back_inserter(job.report.events));
  return true;
}

}  // namespace

bool Job::answered() const {
  return replied && std::ranges::none_of(report.devices, &DeviceReport::stuck);
}

std::set<std::string> Job::whole_devices() const {
  std::set<std::string> names;
  for (const DeviceReport& device : report.devices) names.insert(device.name);
  for (const DeviceReport& device : report.devices) {
    if (device.stuck) names.erase(device.name);
  }
  return names;
}

std::map<RailKey, RailCounts> Job::rails() const {
  const std::set<std::string> whole = whole_devices();
  std::map<RailKey, RailCounts> all;
  for (const DeviceReport& device : report.devices) {
    if (!whole.contains(device.name)) continue;
    for (const RailReport& rail : device.rails) {
      RailCounts& counts = all[{device.name, rail.name, rail.provider}];
      for (size_t i = 0; i < counts.size(); ++i) counts[i] += rail.*rail_counters[i].member;
    }
  }
  return all;
}

std::map<AwaitKey, const PeerReport*> Job::awaited() const {
  std::map<AwaitKey, const PeerReport*> all;
  for (const DeviceReport& device : report.devices) {
    for (const PeerReport& peer : device.peers) {
      if (peer.phase.empty()) continue;
      const PeerReport*& kept = all[{device.name, peer.who.host, peer.who.pid, peer.phase}];
      if (kept == nullptr || peer.silence > kept->silence) kept = &peer;
    }
  }
  return all;
}

// Everyone is called before anyone is waited for, so that stopped processes share one wait.
Jobs ask_jobs(const Jobs& before) {
  raise_descriptor_limit();
  Jobs jobs;
  const std::string host = own_identity().host;
  const auto job_at = [&](int pid, const Presence& presence) -> Job& {
    const Identity unknown{host, static_cast<uint32_t>(presence.pid)};
    jobs[pid].report.who = before.contains(pid) ? before.at(pid).report.who : unknown;
    jobs[pid].report.taken = wall_time();
    return jobs[pid];
  };
  std::vector<std::pair<Job*, TimedSocket>> calls;
  for (const Presence& presence : list_presences()) {
    if (presence.uid != geteuid() && geteuid() != 0) continue;
    std::optional<TimedSocket> socket = call(presence);
    const bool backlog_is_full = !socket && errno == EAGAIN;
    if (backlog_is_full) job_at(presence.pid, presence).replied = false;
    const std::optional<ucred> peer = socket ? true_listener(*socket, presence) : std::nullopt;
    if (!peer) continue;
    // The kernel has the pid as we see it, or 0 for a process in a container beside ours.
    calls.emplace_back(&job_at(peer->pid != 0 ? peer->pid : presence.pid, presence),
                       std::move(*socket));
  }
  const auto asked = SteadyClock::now();
  for (auto& [job, socket] : calls) job->replied &= read_reply(*job, socket, asked + patience);
  for (auto& [pid, job] : jobs) {
    job.program = printable(read_line(format("/proc/{}/comm", pid)));
    job.asked = asked;
  }
  return jobs;
}

std::vector<Dump> dumps_of(const Jobs& before, const Jobs& now) {
  std::vector<Dump> dumps;
  for (const auto& [pid, job] : now) {
    Dump dump{.answered = job.replied, .now = job.report};
    const auto was = before.find(pid);
    if (was != before.end() && was->second.replied) {
      dump.earlier = was->second.report;
      dump.earlier->events.clear();
    }
    dumps.push_back(std::move(dump));
  }
  return dumps;
}

}  // namespace weft
