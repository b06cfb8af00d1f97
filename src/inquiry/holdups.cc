#include "inquiry/holdups.h"

#include <algorithm>

#include "base/text.h"

namespace weft::diagnosis {
namespace {

using State = RecordedOperation::State;

Function opposite(Function function) {
  return function == Function::send ? Function::receive : Function::send;
}

bool has_lasted(const Member& member, const RecordedOperation& operation, Time patience) {
  const Worker& worker = *member.worker;
  return !member.now->closed && member.now->numbered &&
         worker.taken() - operation.started() >= std::max(patience, worker.watched());
}

// Reports are not taken at one moment, and an early one says nothing of a later wait.
bool can_speak_for(const Member* member, const RecordedOperation& operation, Time patience) {
  return member != nullptr && member->now->numbered &&
         member->worker->taken() >= operation.started() + patience / 2;
}

// `counterpart` is null if it is not listed, and then it lies either before the list or after it.
void add_partner(Holdup& holdup, const Member& partner, bool launched,
                 const RecordedOperation* counterpart, bool after_the_list) {
  const State state = !launched                ? State::queued
                      : counterpart != nullptr ? counterpart->state
                      : after_the_list         ? State::queued
                                               : State::untimed;
  if (state == State::queued) return holdup.laggards.push_back(&partner);
  ++holdup.arrived;
  holdup.finished += state == State::finished && !counterpart->ends_early;
}

// Without the GPU's times, a rank is known to wait only if another has not launched as much.
const RecordedOperation* awaited_collective(const Member& member, uint64_t least_launched,
                                            Time patience) {
  const auto found = std::ranges::find_if(member.now->operations, [&](const RecordedOperation& it) {
    if (it.call.is_p2p()) return false;
    return member.now->timed && !is_untimed_broadcast(it) ? it.state == State::running
                                                          : it.number > least_launched;
  });
  return found != member.now->operations.end() && has_lasted(member, *found, patience) ? &*found
                                                                                       : nullptr;
}

void add_collective(std::vector<Holdup>& holdups, const Group& group, Time patience) {
  uint64_t least_launched = UINT64_MAX;
  for (const Member& member : group.members) {
    if (member.now->numbered) least_launched = std::min(least_launched, member.now->collectives);
  }
  Holdup holdup{.unreported = !group.is_whole()};
  for (const Member& member : group.members) {
    const RecordedOperation* operation = awaited_collective(member, least_launched, patience);
    if (operation == nullptr) continue;
    holdup.waiters.push_back(&member);
    if (holdup.operation != nullptr && holdup.operation->number <= operation->number) continue;
    holdup.operation = operation;
    std::swap(holdup.waiters.front(), holdup.waiters.back());
  }
  if (holdup.waiters.empty()) return;
  const uint64_t number = holdup.operation->number;
  for (const Member& member : group.members) {
    if (!can_speak_for(&member, *holdup.operation, patience)) {
      holdup.unreported = true;
      continue;
    }
    const auto is_earlier = [&](const RecordedOperation& it) {
      return it.is_pending() && !it.call.is_p2p() && it.number < number;
    };
    const bool launched = member.now->collectives >= number;
    const RecordedOperation* counterpart = launched ? member.collective(number) : nullptr;
    add_partner(holdup, member, launched, counterpart,
                launched && counterpart == nullptr &&
                    std::ranges::any_of(member.now->operations, is_earlier));
  }
  // Until the root of a broadcast comes, the other laggards hold nobody up.
  const Call& call = holdup.operation->call;
  const Member* root = call.function == Function::broadcast ? group.member(call.root) : nullptr;
  if (std::ranges::count(holdup.laggards, root) > 0) holdup.laggards = {root};
  holdups.push_back(std::move(holdup));
}

void add_p2p(std::vector<Holdup>& holdups, const Member& member, Time patience) {
  if (member.now->exchanges.empty()) return;
  for (const RecordedOperation& operation : member.now->operations) {
    const Call& call = operation.call;
    if (!call.is_p2p() || !has_lasted(member, operation, patience)) continue;
    const Member* peer = member.group->member(call.root);
    const Function theirs = opposite(call.function);
    const bool tells = can_speak_for(peer, operation, patience) && peer->tells_of(member.now->rank);
    const bool launched = tells && peer->p2p_count(theirs, member.now->rank) >= operation.number;
    // A receive that shares its kernel with a send may be stamped as soon as the send is through.
    const bool ended_early = operation.state == State::finished && theirs == Function::send &&
                             tells && !launched &&
                             peer->worker->taken() >= operation.started() + operation.duration;
    if (member.now->timed && operation.state != State::running && !ended_early) continue;
    Holdup holdup{&operation, {&member}};
    if (tells) {
      add_partner(holdup, *peer, launched, peer->p2p(theirs, member.now->rank, operation.number),
                  false);
      ++holdup.arrived;
    } else {
      holdup.unreported = true;
    }
    if (member.now->timed || !holdup.laggards.empty()) holdups.push_back(std::move(holdup));
  }
}

}  // namespace

bool Holdup::only_receives() const {
  const Call& call = operation->call;
  if (call.function != Function::broadcast) return call.function == Function::receive;
  const Member* root = waiter().group->member(call.root);
  return root == nullptr || std::ranges::count(laggards, root) > 0;
}

std::string Holdup::text() const {
  return format("{} {} waited {} in {}", names_of(waiters), waiters.size() == 1 ? "has" : "have",
                seconds_text(waited()), operation_text(waiter(), *operation));
}

std::vector<Holdup> find_holdups(const Groups& groups, Time patience) {
  std::vector<Holdup> holdups;
  for (const Group& group : groups.all) {
    add_collective(holdups, group, patience);
    for (const Member& member : group.members) add_p2p(holdups, member, patience);
  }
  // Not by how long they have lasted, which depends on the moment of each rank's report.
  std::ranges::stable_sort(holdups, {}, [](const Holdup& it) { return it.operation->started(); });
  return holdups;
}

// Whoever nobody waits for is taken away, again and again. A holdup stands between its waiters and
// its laggards, so that a collective costs as many steps as it has ranks, and not their square.
std::vector<bool> workers_in_circles(const Groups& groups, const std::vector<Holdup>& holdups) {
  const size_t workers = groups.workers.size();
  std::vector<std::vector<size_t>> awaits(workers + holdups.size());
  for (size_t i = 0; i < holdups.size(); ++i) {
    for (const Member* it : holdups[i].waiters) awaits[it->worker->place].push_back(workers + i);
    for (const Member* it : holdups[i].laggards) awaits[workers + i].push_back(it->worker->place);
  }
  std::vector<size_t> waiters(awaits.size());
  for (const std::vector<size_t>& awaited : awaits) {
    for (const size_t place : awaited) ++waiters[place];
  }
  std::vector<size_t> taken;
  for (size_t place = 0; place < waiters.size(); ++place) {
    if (waiters[place] == 0) taken.push_back(place);
  }
  for (size_t i = 0; i < taken.size(); ++i) {
    for (const size_t awaited : awaits[taken[i]]) {
      if (--waiters[awaited] == 0) taken.push_back(awaited);
    }
  }
  std::vector<bool> left(workers);
  for (size_t place = 0; place < workers; ++place) left[place] = waiters[place] > 0;
  return left;
}

}  // namespace weft::diagnosis
