#include "inquiry/early_ends.h"

#include <algorithm>
#include <map>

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

bool has_started(const RecordedOperation& it) {
  return it.state == State::running || it.state == State::finished;
}

bool has_early_ends(const Member& member) {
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
      if (!it.call.is_barrier() || !has_started(it)) continue;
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
    exceptions += before != nullptr && arrivals.first + tolerance < before->last;
    before = &arrivals;
  }
  return 4 * exceptions > barriers.size();
}

class Correction {
 public:
  explicit Correction(const Group& group)
      : barriers_(find_arrivals(group)),
        ranks_(group.members.size()),
        tolerance_(group.description().hosts > 1 ? clock_tolerance : Time{}),
        trusts_clocks_(group.description().hosts == 1 || !clocks_disagree(barriers_, tolerance_)) {}

  // Returns how much is known of the member's waits.
  Group::Waits apply(const Member& member, CommunicatorReport& record) const {
    const Time taken = member.worker->taken();
    const Time watched = member.worker->watched();
    Time known_since = record.omitted == 0 ? Time{} : taken;
    Time waited{};
    Time seemed_queued{};
    for (auto it = record.operations.begin(); it != record.operations.end(); ++it) {
      const auto found = it->call.is_barrier() ? barriers_.find(it->number) : barriers_.end();
      if (found == barriers_.end() || !has_started(*it)) continue;
      const Arrivals& arrivals = found->second;
      const bool is_latest = it + 1 == record.operations.end() || !has_started(it[1]);
      if (it->ends_early && !arrivals.is_whole && is_latest) it->state = State::running;
      const bool is_known = trusts_clocks_ && arrivals.ranks == ranks_;
      if (is_known) known_since = std::min(known_since, it->started());
      if (!it->ends_early) continue;
      const Time stamped_end = it->started() + it->duration;
      it->duration = is_known ? std::max(arrivals.last - it->started() - tolerance_, Time{}) : 0s;
      const auto since = [&](Time from) {
        return std::max(it->started() + it->duration - std::max(from, taken - watched), Time{});
      };
      waited += since(it->started());
      if (it + 1 != record.operations.end())
        seemed_queued += since(std::max(stamped_end, it[1].launched));
    }
    if (member.earlier == nullptr) return Group::Waits::measured;
    const Time span = std::min(taken - known_since, watched);
    const double scale = span > Time{} ? in_seconds(watched) / in_seconds(span) : 0;
    const Time change =
        duration_cast<Time>(scale * waited) - (record.early_time - member.earlier->early_time);
    record.kernel_time += change;
    record.barrier_time += change;
    record.queued_time -= duration_cast<Time>(scale * seemed_queued);
    if (span <= Time{} || !trusts_clocks_) return Group::Waits::unknown;
    return span < watched ? Group::Waits::sampled : Group::Waits::measured;
  }

 private:
  const Barriers barriers_;
  const size_t ranks_;
  const Time tolerance_;
  const bool trusts_clocks_;
};

}  // namespace

void correct_early_ends(Group& group, std::deque<CommunicatorReport>& copies) {
  if (std::ranges::none_of(group.members, has_early_ends)) return;
  if (!std::ranges::all_of(group.members, can_be_compared)) {
    group.waits = Group::Waits::unknown;
    return;
  }
  const Correction correction(group);
  for (Member& member : group.members) {
    CommunicatorReport& copy = copies.emplace_back(*member.now);
    group.waits = std::max(group.waits, correction.apply(member, copy));
    member.now = &copy;
  }
}

}  // namespace weft::diagnosis
