// Looks after a job whose user has not asked: one warning names a stall, or ranks that disagree.
//
// Every recording process has a watch, but only one of them speaks. That is rank 0 of the largest
// communicator where Weft's network leads to the other hosts, and otherwise the lowest rank of the
// host on which the fault shows. Where the network is not Weft, the watch also answers `weft stats`
// and writes the dumps, as the network's monitor otherwise does.
#pragma once

#include <mutex>
#include <set>
#include <thread>

#include "host/descriptor.h"
#include "inquiry/finding.h"
#include "inquiry/neighbours.h"
#include "report/stats_server.h"

namespace weft {

class Watch {
 public:
  explicit Watch(const Settings& settings);
  ~Watch();

 private:
  void run();
  // Returns whether `body` succeeded.
  bool fenced(const std::function<void()>& body);
  void stand_in_for_the_monitor();
  void start_check_if_due();
  // Returns false if another process is the speaker.
  bool check();
  bool speak(const diagnosis::Finding& finding);

  const Settings settings_;
  const Descriptor wakeup_;
  const Time gap_;  // between two checks
  Cancel stopping_ = false;
  std::atomic<bool> has_failed_ = false;
  std::optional<StatsServer> stats_;

  // A check waits for other processes, which may be asking this one, so it has a thread of its own.
  std::thread checker_;
  std::mutex start_mutex_;  // keeps that thread from ending before its start is noted
  std::atomic<SteadyClock::time_point> next_check_;
  // Only the checks use these.
  Time patience_;
  std::set<std::string> disputed_;  // the communicators whose disagreement has been named
  std::optional<diagnosis::Finding::Scene> last_stall_;
  unsigned stalls_ = 0;

  std::thread thread_;
};

}  // namespace weft
