// How many TCP flows carry our chunks on one path, and whether workers drive them.
//
// More flows beat a limit on each flow, or a window that is too small for the path. Workers beat a
// CPU that is full. Neither can be seen from outside, so each is tried, and kept if the path then
// carries more.
#pragma once

#include <optional>

#include "link/path.h"

namespace weft {

// The device's lock guards it.
class FlowSearch {
 public:
  struct Plan {
    unsigned flows = 0;
    bool on_workers = false;
  };

  // `least_flows` is the user's floor.
  FlowSearch(const Path& path, unsigned least_flows) : path_(path), least_flows_(least_flows) {}

  // Call it at each tick, with the device's count of polls. It gives the plan to follow now.
  // `thread_is_taken` says that NCCL's thread has other work, so that workers need no trial.
  Plan advance(Time now, uint64_t polls, bool thread_is_taken);

 private:
  // A trial is compared with the usual plan both before and after it, since the traffic may change.
  enum class Step : uint8_t { starting, changed, resting, warming, trying, confirming };
  enum class Change : uint8_t { more_flows, other_threads };

  struct Counts {
    PathEstimate::Throughput path;
    uint64_t path_bytes = 0;
    uint64_t rail_bytes = 0;
    uint64_t polls = 0;
  };
  struct Window {
    double rate;       // of this path, while it was loaded
    double rail_rate;  // with that of the rail's other peers
    bool cpu_is_full;  // the thread that polls the device was hardly ever idle
  };

  Plan first_plan() const;
  Plan fitted(Plan plan) const;
  void on_window(const Window& window, Time now);
  std::optional<Plan> candidate(const Window& window) const;
  bool is_crowded(double rate) const;
  bool wins_against(double usual_rate) const;
  void conclude(bool adopted, Time now);

  const Path& path_;
  const unsigned least_flows_;
  Step step_ = Step::starting;
  Change change_ = Change::more_flows;
  Plan plan_;
  Plan trial_;
  double trial_rate_ = 0;
  double usual_rate_ = 0;
  double best_rate_ = 0;  // at which a trial has been considered
  Counts counted_;        // up to the present window
  Time next_trial_at_{};
  bool is_settled_ = false;        // the first plan has been replaced
  bool thread_was_taken_ = false;  // since the last trial ended
  unsigned void_trials_ = 0;       // in a row
  unsigned rejections_ = 0;        // in a row
};

}  // namespace weft
