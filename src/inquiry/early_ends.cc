#include "inquiry/early_ends.h"

#include <algorithm>
#include <map>

#include "inquiry/judge.h"

namespace weft::diagnosis {
namespace {

using State = RecordedOperation::State;

// Only the hosts' clocks tell who came last. A wait counts by as much as it is longer than this.
constexpr Time clock_tolerance = 10ms;

// When the ranks started one barrier.
struct Arrivals {
  Time first = Time::max();
  Time last{};
  size_t ranks = 0;  // whose records tell
  bool is_whole = true;
};
using Barriers = std::map<uint64_t, Arrivals>;  // by number

bool has_early_ends(const Member& member) {
  if (member.now->early_time == Time{}) return false;
  return std::ranges::any_of(member.now->operations, &RecordedOperation::ends_early) ||
         (member.earlier != nullptr && member.now->early_time > member.earlier->early_time);
}

bool can_be_compared(const Member& member) { return member.now->timed && member.now->numbered; }

uint64_t first_unstarted(const CommunicatorReport& record) {
  const auto queued = std::ranges::find_if(record.operations, [](const RecordedOperation& it) {
    return it.state == State::queued && !it.call.is_p2p();
  });
  return queued != record.operations.end() ? queued->number : record.collectives + 1;
}

// A rank that has not started a barrier will do so after its report, at the earliest.
Barriers find_arrivals(const Group& group) {
  Barriers barriers;
  for (const Member& member : group.members) {
    for (const RecordedOperation& it : member.now->operations) {
      if (!it.call.is_barrier() || !it.has_started()) continue;
      Arrivals& arrivals = barriers[it.number];
      arrivals.first = std::min(arrivals.first, it.started());
      arrivals.last = std::max(arrivals.last, it.started());
      ++arrivals.ranks;
    }
  }
  for (const Member& member : group.members) {
    const Time taken = member.worker->taken();
    for (auto it = barriers.lower_bound(first_unstarted(*member.now)); it != barriers.end(); ++it) {
      Arrivals& arrivals = it->second;
      if (taken < arrivals.first) break;
      arrivals.last = std::max(arrivals.last, taken);
      arrivals.is_whole = false;
      ++arrivals.ranks;
    }
  }
  return barriers;
}

// No rank can start a barrier before all have started the one before. A host's thread may see a
// start late, so a few exceptions say nothing about the clocks.
bool clocks_disagree(const Barriers& barriers, Time tolerance) {
  size_t exceptions = 0;
  const Arrivals* before = nullptr;
  for (const auto& [number, arrivals] : barriers) {
    if (!arrivals.is_whole) break;
    exceptions += before != nullptr && before->last - arrivals.first > tolerance;
    before = &arrivals;
  }
  return 4 * exceptions > barriers.size();
}

bool is_a_stage(const Worker& worker) {
  return std::ranges::any_of(worker.sighting.now->communicators,
                             [](const CommunicatorReport& it) { return !it.exchanges.empty(); });
}

// One rank's waits, in seconds, during the part of the watch for which all ranks' starts are known.
struct Sample {
  Time span{};
  double waited = 0;
  double tolerated = 0;      // left out, because a difference of the clocks may explain them
  double seemed_queued = 0;  // with the next operation already launched

  double share_of(double seconds) const {
    return span > Time{} ? std::min(seconds / in_seconds(span), 1.0) : 0;
  }
};

class Correction {
 public:
  explicit Correction(const Group& group)
      : barriers_(find_arrivals(group)),
        ranks_(group.members.size()),
        tolerance_(group.description().hosts > 1 ? clock_tolerance : Time{}),
        trusts_clocks_(group.description().hosts == 1 || !clocks_disagree(barriers_, tolerance_)) {}

  // Returns how much is known of the member's waits.
  Group::Waits apply(const Member& member, CommunicatorReport& record) {
    const Sample sample = correct_operations(*member.worker, record);
    if (member.earlier == nullptr) return Group::Waits::measured;
    const Time watched = member.worker->watched();
    const auto scaled = [&](double seconds) {
      return duration_cast<Time>(sample.share_of(seconds) * watched);
    };
    const Time change = scaled(sample.waited) - (record.early_time - member.earlier->early_time);
    record.kernel_time += change;
    record.barrier_time += change;
    record.queued_time -= scaled(sample.seemed_queued);
    // Many short waits can add up to a difference between ranks that would make one of them late.
    const double tolerated = sample.share_of(sample.tolerated);
    least_tolerated_ = std::min(least_tolerated_, tolerated);
    most_tolerated_ = std::max(most_tolerated_, tolerated);
    const bool may_hide_lag = most_tolerated_ - least_tolerated_ >
                              (is_a_stage(*member.worker) ? least_lag_among_stages : least_lag);
    if (sample.span <= Time{} || !trusts_clocks_ || may_hide_lag) return Group::Waits::unknown;
    return sample.span < watched ? Group::Waits::sampled : Group::Waits::measured;
  }

 private:
  Sample correct_operations(const Worker& worker, CommunicatorReport& record) const {
    const Time taken = worker.taken();
    const Time watch_began = taken - worker.watched();
    const auto watched_part = [&](Time from, Time until) {
      from = std::max(from, watch_began);
      return until > from ? in_seconds(until - from) : 0;
    };
    // The other ranks' reports begin and end at other operations than this one does.
    Time known_since = record.omitted == 0 ? Time{} : taken;
    Time known_until{};
    Sample sample;
    for (auto it = record.operations.begin(); it != record.operations.end(); ++it) {
      const auto found = it->call.is_barrier() ? barriers_.find(it->number) : barriers_.end();
      if (found == barriers_.end() || !it->has_started()) continue;
      const Arrivals& arrivals = found->second;
      const bool is_last = it + 1 == record.operations.end();
      const bool is_latest = is_last || !it[1].has_started();
      if (it->ends_early && !arrivals.is_whole && is_latest) it->state = State::running;
      const bool is_known = trusts_clocks_ && arrivals.ranks == ranks_;
      if (is_known) {
        known_since = std::min(known_since, it->started());
        known_until = is_latest ? taken : it[1].started();
      }
      if (!it->ends_early) continue;
      const Time stamped_end = it->started() + it->duration;
      it->duration = is_known ? std::max(arrivals.last - it->started() - tolerance_, Time{}) : 0s;
      const Time end = it->started() + it->duration;
      sample.waited += watched_part(it->started(), end);
      if (is_known) sample.tolerated += watched_part(end, arrivals.last);
      if (!is_last)
        sample.seemed_queued += watched_part(std::max(stamped_end, it[1].launched), end);
    }
    sample.span = known_until - std::max(known_since, watch_began);
    return sample;
  }

  const Barriers barriers_;
  const size_t ranks_;
  const Time tolerance_;
  const bool trusts_clocks_;
  double least_tolerated_ = 1;  // of the members so far, as a share of the time
  double most_tolerated_ = 0;
};

}  // namespace

void correct_early_ends(Group& group, std::deque<CommunicatorReport>& copies) {
  if (std::ranges::none_of(group.members, has_early_ends)) return;
  if (!std::ranges::all_of(group.members, can_be_compared)) {
    group.waits = Group::Waits::unknown;
    return;
  }
  Correction correction(group);
  for (Member& member : group.members) {
    CommunicatorReport& copy = copies.emplace_back(*member.now);
    group.waits = std::max(group.waits, correction.apply(member, copy));
    member.now = &copy;
  }
}

}  // namespace weft::diagnosis
