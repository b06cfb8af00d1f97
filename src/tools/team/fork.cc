#include "tools/team/fork.h"

#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <map>
#include <thread>
#include <utility>

#include "base/status.h"
#include "tools/command.h"
#include "tools/output.h"

namespace weft {
namespace {

// How long the others may take to end once one has ended.
constexpr auto grace = 30s;

// Both ends of a local socket.
struct SocketPair {
  SocketPair() {
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends) != 0) {
      throw_errno("open a pair of sockets");
    }
    near.emplace(Descriptor(ends[0], ""));
    far.emplace(Descriptor(ends[1], ""));
  }

  std::optional<TimedSocket> near, far;
};

// Rank 0 is the hub. It holds the near end of each other rank's pair, and the parent that of its.
int run_rank(size_t rank, std::vector<SocketPair> pairs,
             const std::function<int(Team&, std::string&)>& body) {
  std::vector<std::optional<TimedSocket>> sockets(pairs.size());
  std::optional<TimedSocket> parent;
  if (rank == 0) {
    for (size_t other = 1; other < pairs.size(); ++other) sockets[other].swap(pairs[other].near);
  }
  (rank == 0 ? parent : sockets[0]).swap(pairs[rank].far);
  pairs.clear();
  try {
    Team team(rank, 0, std::move(sockets));
    std::string text;
    const int status = body(team, text);
    if (parent) parent->send(text, SteadyClock::now() + grace);
    return status;
  } catch (const std::exception& error) {
    complain(format("process {}: {}", rank, error.what()));
    return exit_failure;
  }
}

// `ranks` has each child under its process id. `idle` waits for a moment.
int reap(std::map<pid_t, size_t> ranks, const std::function<void()>& idle) {
  int worst = 0;
  auto deadline = SteadyClock::time_point::max();
  while (!ranks.empty()) {
    int status = 0;
    const auto ended = ranks.extract(waitpid(-1, &status, WNOHANG));
    if (ended) {
      if (WIFSIGNALED(status)) {
        complain(format("process {} was ended by signal {} ({})", ended.mapped(), WTERMSIG(status),
                        strsignal(WTERMSIG(status))));
      }
      worst = std::max(worst, WIFEXITED(status) ? WEXITSTATUS(status) : exit_failure);
      deadline = SteadyClock::now() + grace;
      continue;
    }
    if (SteadyClock::now() > deadline) {
      for (const auto& [pid, rank] : ranks) kill(pid, SIGKILL);
    }
    idle();
  }
  return worst;
}

}  // namespace

TeamResult fork_team(size_t size, const std::function<int(Team&, std::string&)>& body) {
  std::signal(SIGCHLD, SIG_DFL);  // a parent that ignores it would take the exit statuses from us
  std::vector<SocketPair> pairs(size);
  std::map<pid_t, size_t> ranks;
  for (size_t rank = 0; rank < size; ++rank) {
    const pid_t pid = fork();
    if (pid < 0) throw_errno("start a process");
    if (pid == 0) {
      prctl(PR_SET_PDEATHSIG, SIGKILL);
      std::exit(run_rank(rank, std::exchange(pairs, {}), body));
    }
    ranks[pid] = rank;
  }
  TimedSocket first = std::move(*pairs[0].near);
  pairs.clear();

  TeamResult result;
  result.status = reap(std::move(ranks), [&] {
    if (first.ended()) return std::this_thread::sleep_for(2ms);
    if (auto text = first.receive(SteadyClock::now() + 200ms)) result.text = std::move(*text);
  });
  if (auto text = first.receive(SteadyClock::now())) result.text = std::move(*text);
  return result;
}

}  // namespace weft
