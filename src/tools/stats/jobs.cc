#include "tools/stats/jobs.h"

#include <unistd.h>

#include <algorithm>

#include "base/settings_values.h"
#include "base/status.h"
#include "host/files.h"
#include "inquiry/neighbours.h"
#include "report/progress.h"
#include "report/text_form.h"
#include "tools/output.h"
#include "tools/timed_socket.h"

namespace weft {
namespace {

// Returns whether the process gave a report, within the limits.
bool read_reply(Job& job, const Reply& answer) {
  const std::optional<std::string>& text = answer.text;
  if (answer.too_large) {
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
  job.report.token = reply.token;
  job.report.taken = reply.taken;
  if (!reply.access.password.empty()) job.report.access = reply.access;
  std::ranges::move(reply.devices, std::back_inserter(job.report.devices));
  std::ranges::move(reply.events, std::back_inserter(job.report.events));
  std::ranges::move(reply.communicators, std::back_inserter(job.report.communicators));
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

std::map<std::string, Payload> Job::payloads() const {
  const std::set<std::string> whole = whole_devices();
  std::map<std::string, Payload> all;
  for (const DeviceReport& device : report.devices) {
    if (!whole.contains(device.name) || !device.packing) continue;
    Payload& payload = all[device.name];
    payload.packing = *device.packing;
    payload.sent += device.totals.sent_payload;
    payload.received += device.totals.received_payload;
    for (const RailReport& rail : device.rails) {
      payload.sent_on_wire += rail.sent_bytes;
      payload.received_on_wire += rail.received_bytes;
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

Jobs ask_jobs(const Jobs& before) {
  raise_descriptor_limit();
  Jobs jobs;
  const std::string host = own_host_name();
  const auto asked = SteadyClock::now();
  const Time taken = wall_time();
  call_neighbours(geteuid() == 0, Cancel(), [&](const Reply& reply) {
    const int pid = reply.pid;
    const auto [job, added] = jobs.try_emplace(pid);
    if (added) {
      const Identity unknown{host, static_cast<uint32_t>(reply.presence.pid)};
      job->second.report = {before.contains(pid) ? before.at(pid).report.who : unknown, {}, taken};
    }
    job->second.replied &= read_reply(job->second, reply);
  });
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
      keep_only_counters(*dump.earlier);
    }
    dumps.push_back(std::move(dump));
  }
  return dumps;
}

}  // namespace weft
