#include "link/flow_search.h"

#include <algorithm>

#include "base/rounding.h"

namespace weft {
namespace {

constexpr unsigned first_flows = 4;  // across a wire
constexpr unsigned most_flows_unasked = 16;
// With Linux's default buffers, a flow can count on having this much in flight.
constexpr size_t flow_window = 2 << 20;

// In bytes a second. No thread is too slow for the first, and none fast enough for the last. Above
// the second, the peer's thread may be the limit while ours is not.
constexpr double any_thread_rate = 2e9 / 8;
constexpr double usual_thread_rate = 11e9 / 8;
constexpr double no_thread_rate = 20e9 / 8;
// A thread that waits for the wire polls far more often than once for so many bytes.
constexpr uint64_t busy_poll_bytes = 4 << 10;

// On a slower link, flows only crowd one another out of its queue, and messages end in bursts.
constexpr double crowded_rate = 60e6 / 8;

// A window of measurement, in time for which the path was loaded.
constexpr Time shortest_window = 30ms;
constexpr int round_trips_in_window = 16;
constexpr uint64_t least_window_bytes = 2 << 20;  // a few chunks tell no rate well enough
// Of the usual rate. A costlier plan must gain, and a cheaper one may lose a little.
constexpr double clear_gain = 1.5;
constexpr double least_gain = 1.1;
constexpr double least_share = 0.95;

// The pause between rounds of trials that gain nothing grows fourfold, up to 64 s.
constexpr Time first_trial_backoff = 1s;
constexpr unsigned most_trial_backoffs = 3;
constexpr unsigned most_void_trials = 3;

}  // namespace

FlowSearch::Plan FlowSearch::advance(Time now, uint64_t polls, bool thread_is_taken) {
  if (step_ == Step::starting) plan_ = first_plan();
  thread_was_taken_ |= thread_is_taken;
  const PathEstimate& estimate = path_.estimate;
  const PathEstimate::Throughput loaded = estimate.throughput().since(counted_.path);
  if (loaded.time >= std::max(shortest_window, round_trips_in_window * estimate.round_trip()) &&
      (!is_settled_ || loaded.bytes >= least_window_bytes)) {
    const Counts then = std::exchange(
        counted_, {estimate.throughput(), path_.sent_bytes, path_.rail.sent_bytes(), polls});
    const uint64_t on_rail = counted_.rail_bytes - then.rail_bytes;
    const double peers = static_cast<double>(on_rail) / static_cast<double>(std::max<uint64_t>(
                                                            path_.sent_bytes - then.path_bytes, 1));
    on_window({loaded.rate(), loaded.rate() * std::max(peers, 1.0),
               on_rail > busy_poll_bytes * (polls - then.polls)},
              now);
  }
  const Plan plan = step_ == Step::warming || step_ == Step::trying ? trial_ : plan_;
  return thread_is_taken ? fitted({plan.flows, true}) : plan;
}

FlowSearch::Plan FlowSearch::first_plan() const {
  const PathEstimate& estimate = path_.estimate;
  if (estimate.is_near()) return fitted({1, true});
  const size_t for_window = divide_up(estimate.window(), flow_window);
  return fitted(
      {static_cast<unsigned>(std::clamp<size_t>(for_window, first_flows, most_flows_unasked))});
}

FlowSearch::Plan FlowSearch::fitted(Plan plan) const {
  const RailPair& pair = path_.pair;
  plan.on_workers = pair.worker_links > 0 && (plan.on_workers || pair.inline_links == 0);
  plan.flows = std::min(std::max({plan.flows, least_flows_, plan.on_workers ? pair.workers : 0}),
                        plan.on_workers ? pair.worker_links : pair.inline_links);
  return plan;
}

void FlowSearch::on_window(const Window& window, Time now) {
  const double rate = window.rate;
  if (!is_settled_ && is_crowded(rate)) {
    is_settled_ = true;
    plan_ = fitted({1, plan_.on_workers});
    step_ = Step::changed;
    return;
  }
  switch (step_) {
    case Step::changed:
    case Step::starting: step_ = Step::resting; return;  // that window had TCP's slow start
    case Step::resting:
      // What did not gain may do so now, if the traffic has changed.
      if (rate > clear_gain * best_rate_) next_trial_at_ = {}, rejections_ = 0;
      if (now < next_trial_at_) return;
      usual_rate_ = rate;
      best_rate_ = std::max(best_rate_, rate);
      if (const auto plan = candidate(window)) {
        trial_ = *plan;
        step_ = Step::warming;
        return;
      }
      return conclude(false, now);
    case Step::warming: step_ = Step::trying; return;
    case Step::trying:
      trial_rate_ = rate;
      if (!wins_against(usual_rate_)) return conclude(false, now);
      if (change_ == Change::more_flows && rate > clear_gain * usual_rate_)
        return conclude(true, now);
      step_ = Step::confirming;
      return;
    case Step::confirming:
      // Where the usual plan has itself changed this much, the trial says nothing and is repeated.
      const bool is_steady = std::max(rate, usual_rate_) < clear_gain * std::min(rate, usual_rate_);
      if (is_steady || ++void_trials_ == most_void_trials)
        return conclude(is_steady && wins_against(rate), now);
      step_ = Step::resting;
  }
}

// The rate of a path that has no backlog says only how long its round trip is.
bool FlowSearch::is_crowded(double rate) const {
  const PathEstimate& estimate = path_.estimate;
  const double backlog = rate * in_seconds(4 * estimate.round_trip());
  return rate < crowded_rate && backlog < static_cast<double>(estimate.load());
}

std::optional<FlowSearch::Plan> FlowSearch::candidate(const Window& window) const {
  const double rate = window.rail_rate;
  // A NIC that is full has no more to give. Some virtual ones report far less than they carry.
  const double rated = static_cast<double>(path_.rail.nic().place.megabits_per_second) * 1e6 / 8;
  const bool may_gain = !path_.pair.local && (rate < 0.88 * rated || rate > 1.2 * rated);
  Plan plan = plan_;
  if (change_ == Change::more_flows) {
    // New flows start slowly, which costs whole round trips. Twice as many can at best halve the
    // time that bytes queue.
    const PathEstimate& estimate = path_.estimate;
    const bool queues = estimate.queueing_pace() > 2 * (1 - 1 / least_gain) * estimate.pace();
    if (may_gain && queues)
      plan.flows = std::max(std::min(2 * plan.flows, most_flows_unasked), plan.flows);
  } else if (plan.on_workers) {
    plan.on_workers = path_.pair.local || rate > no_thread_rate;
  } else {
    plan.on_workers = may_gain && rate > (window.cpu_is_full ? any_thread_rate : usual_thread_rate);
  }
  plan = fitted(plan);
  if (plan.on_workers == plan_.on_workers && plan.flows == plan_.flows) return std::nullopt;
  return plan;
}

bool FlowSearch::wins_against(double usual_rate) const {
  // Workers then ran both plans.
  if (change_ == Change::other_threads && thread_was_taken_) return false;
  if (!plan_.on_workers || trial_.on_workers) {
    return trial_rate_ > (usual_rate < crowded_rate ? clear_gain : least_gain) * usual_rate;
  }
  return usual_rate < any_thread_rate || trial_rate_ > least_share * usual_rate;
}

void FlowSearch::conclude(bool adopted, Time now) {
  step_ = Step::resting;
  void_trials_ = 0;
  thread_was_taken_ = false;
  if (adopted) {
    plan_ = trial_;
    is_settled_ = true;
    rejections_ = 0;
    if (change_ == Change::more_flows) return;
  }
  if (std::exchange(change_, Change::other_threads) == Change::more_flows) return;
  change_ = Change::more_flows;
  next_trial_at_ =
      now + first_trial_backoff * (1 << 2 * std::min(rejections_++, most_trial_backoffs));
}

}  // namespace weft
