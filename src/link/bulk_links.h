// The links to one peer that carry only chunks. They open on first use, as many as each path's
// FlowSearch calls for and the process's budget allows, and close when they have long been idle.
#pragma once

#include <deque>
#include <map>

#include "link/flow_search.h"
#include "link/link_budget.h"
#include "link/links.h"
#include "report/report.h"

namespace weft {

// The device's lock guards it.
class BulkLinks {
 public:
  BulkLinks(Links& links, Link::Observer& observer, LinkBudget& budget, const Tuning& tuning,
            const Identity& peer)
      : links_(links), observer_(observer), budget_(budget), tuning_(tuning), peer_(peer) {}
  ~BulkLinks() { budget_.change(held_, 0); }

  // Call it whenever a chunk could use one.
  void want(Time now);
  // Call it whenever NCCL's thread has too much other work to drive the sockets too.
  void want_workers(Time now);
  // `polls` is the count of the device's Batching.
  void tick(Time now, uint64_t polls);
  // Whether chunks that are placed now go to workers, or would if any were.
  bool on_workers() const { return on_workers_; }

 private:
  struct State {
    Time retry_at{};
    Time joined_at{};
    unsigned faults = 0;       // in a row, each soon after joining
    bool initiated = false;    // we began its present round
    bool awaits_peer = false;  // and it has yet to come up
    bool was_up = false;       // in its last round
  };

  void choose_flows(Path& path, const FlowSearch::Plan& plan, Time now);
  void tick(Link& link, State& state, Time now);
  void join(Link& link, State& state, Time now);
  void count_held();

  Links& links_;
  Link::Observer& observer_;
  LinkBudget& budget_;
  const Tuning& tuning_;
  const Identity& peer_;
  std::deque<FlowSearch> searches_;   // by path
  std::map<unsigned, State> states_;  // by link
  uint64_t planned_ = 0;              // a bit for each link that a plan calls for
  size_t held_ = 0;
  Time wanted_at_{};
  Time workers_wanted_at_{};
  bool on_workers_ = false;
};

}  // namespace weft
