// The meters of one set-up on every host, seen from the comparison. Whatever goes wrong in one of
// them ends that group alone.
#pragma once

#include <list>

#include "child.h"
#include "cluster.h"
#include "contender.h"

namespace weft::bench {

// Says why a group has ended. Every process of the cluster gets the same one.
struct MeterFailure : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// All processes of the cluster make the same calls, in the same order.
class MeterGroup {
 public:
  // Returns at once, so that all groups start up side by side.
  MeterGroup(Cluster& cluster, Setup setup, MeterOptions options);

  // These three throw a MeterFailure. On real hosts, `connect` gives the ranks NCCL's id.
  void connect(double deadline);
  void await_start(double deadline);
  Sample measure(Point point, double duration, double timeout);

  // See nccl_log.h.
  std::string paths();

  const Setup& setup() const { return setup_; }
  bool has_puts() const;
  bool running() const { return running_; }
  const std::string& description() const { return description_; }
  double idle_cores() const { return idle_cores_; }

 private:
  struct Process {
    std::optional<Seat> seat;
    Child child;

    Process(const Setup& setup, const MeterOptions& options);
  };

  Sample take_turn(const Turn& turn, double timeout);
  // What follows `keyword` in the next reply of every meter in the cluster.
  std::vector<std::string> replies(std::string_view keyword, double deadline);
  std::string own_reply(Process& process, double deadline) const;
  std::vector<unsigned> ranks_of(const Process& process) const;

  Cluster& cluster_;
  Setup setup_;
  MeterOptions options_;
  std::list<Process> processes_;
  bool running_ = true;
  std::string description_;
  double idle_cores_ = 0;
  Turn next_turn_;
};

}  // namespace weft::bench
