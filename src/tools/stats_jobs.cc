#include "tools/stats_jobs.h"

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

// Anyone can take a name that has our uid in it, so the kernel is asked who listens.
std::optional<ucred> own_listener(const TimedSocket& socket) {
  ucred peer{};
  socklen_t size = sizeof peer;
  const bool known = getsockopt(socket.descriptor(), SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0;
  return known && peer.uid == geteuid() ? std::optional(peer) : std::nullopt;
}

// Lines of other kinds, and further fields, are left for later versions.
void read_report(std::string_view report, Job& job) {
  for (const std::string& line : fields(report, "\n")) {
    std::vector<std::string> cells(1);
    for (const char c : line) {
      if (c == '\t') {
        cells.emplace_back();
      } else {
        cells.back() += c;
      }
    }
    for (std::string& cell : cells) cell = printable(cell);
    const auto number = [&](size_t i) { return parse_count(cells[i]).value_or(0); };
    if (cells[0] == "rail" && cells.size() >= 4 + counter_names.size()) {
      RailCounts& counts = job.rails[{cells[1], cells[2], cells[3]}];
      for (size_t i = 0; i < counts.size(); ++i) counts[i] += number(4 + i);
    } else if (cells[0] == "await" && cells.size() >= 6) {
      uint64_t& silence = job.silent_milliseconds[{cells[1], cells[2], number(3), cells[4]}];
      silence = std::max(silence, number(5));
    } else if (cells[0] == "stuck") {
      job.answered = false;
    }
  }
}

}  // namespace

// Everyone is called before anyone is waited for, so that stopped processes share one wait.
Jobs ask_jobs() {
  Jobs jobs;
  std::vector<std::pair<int, TimedSocket>> calls;
  for (const Presence& presence : list_presences()) {
    if (presence.uid != geteuid()) continue;
    std::optional<TimedSocket> socket = call(presence);
    if (!socket && errno == EAGAIN) jobs[presence.pid].answered = false;  // its backlog is full
    const std::optional<ucred> peer = socket ? own_listener(*socket) : std::nullopt;
    if (!peer) continue;
    // The kernel has the pid as we see it, or 0 for a process in a container beside ours.
    calls.emplace_back(peer->pid != 0 ? peer->pid : presence.pid, std::move(*socket));
  }
  const auto asked = SteadyClock::now();
  for (auto& [pid, socket] : calls) {
    const std::optional<std::string> report = socket.receive_all(asked + patience);
    read_report(report.value_or(""), jobs[pid]);
    jobs[pid].answered &= report.has_value();
  }
  for (auto& [pid, job] : jobs) {
    job.program = printable(read_line(format("/proc/{}/comm", pid)));
    job.asked = asked;
  }
  return jobs;
}

}  // namespace weft
