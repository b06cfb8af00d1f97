#include "inquiry/groups.h"

#include <algorithm>
#include <map>
#include <utility>

#include "base/text.h"
#include "inquiry/early_ends.h"

namespace weft::diagnosis {
namespace {

int32_t rank_of(const Member& member) { return member.now->rank; }

const CommunicatorReport* same_in(const Report* report, const CommunicatorReport& wanted) {
  if (report == nullptr) return nullptr;
  const auto found = std::ranges::find_if(report->communicators, [&](const CommunicatorReport& it) {
    return it.id == wanted.id && it.rank == wanted.rank && it.ranks == wanted.ranks &&
           (wanted.closed || !it.closed) && it.launched <= wanted.launched;
  });
  return found == report->communicators.end() ? nullptr : &*found;
}

bool is_closed(const Member& member) { return member.now->closed; }

bool is_reported_again(const Member& one, const Member& other) {
  const Sighting& first = one.worker->sighting;
  const Sighting& second = other.worker->sighting;
  return rank_of(one) == rank_of(other) && first.now != second.now &&
         first.who->pid == second.who->pid && first.who->host == second.who->host;
}

// A process may have been reported twice, and then the later report counts.
void sort_by_rank(std::vector<Member>& members) {
  std::ranges::stable_sort(members, {}, [](const Member& member) {
    return std::pair(rank_of(member), -member.worker->taken());
  });
  members.erase(std::unique(members.begin(), members.end(), is_reported_again), members.end());
}

bool has_a_rank_twice(const Group& group) {
  return std::ranges::adjacent_find(group.members, {}, rank_of) != group.members.end();
}

// Nothing tells which of the logs belong together, so none may be compared with another.
void blur(Group& group, std::deque<CommunicatorReport>& copies) {
  for (Member member : std::exchange(group.members, {})) {
    CommunicatorReport& copy = copies.emplace_back(*member.now);
    copy.numbered = copy.timed = false;
    member.now = &copy;
    const bool is_repeat = !group.members.empty() && rank_of(group.members.back()) == copy.rank;
    (is_repeat ? group.namesakes : group.members).push_back(member);
  }
}

}  // namespace

// The one in question is most often among the latest.
const RecordedOperation* Member::collective(uint64_t number) const {
  const auto found = std::find_if(
      now->operations.rbegin(), now->operations.rend(),
      [&](const RecordedOperation& it) { return it.number == number && !it.call.is_p2p(); });
  return found == now->operations.rend() ? nullptr : &*found;
}

const RecordedOperation* Member::p2p(Function function, int32_t peer, uint64_t number) const {
  const auto found = std::ranges::find_if(now->operations, [&](const RecordedOperation& it) {
    return it.number == number && it.call.function == function && it.call.root == peer;
  });
  return found == now->operations.end() ? nullptr : &*found;
}

uint64_t Member::p2p_count(Function function, int32_t peer) const {
  const auto found = std::ranges::lower_bound(now->exchanges, peer, {}, &Exchange::peer);
  if (found == now->exchanges.end() || found->peer != peer) return 0;
  return function == Function::send ? found->sends : found->receives;
}

bool Member::tells_of(int32_t peer) const {
  if (now->exchanges.empty() || peer <= now->exchanges.back().peer) return true;
  uint64_t listed = now->collectives;
  for (const Exchange& it : now->exchanges) listed += it.sends + it.receives;
  return listed >= now->launched;
}

bool Member::may_be_in_broadcast() const {
  using State = RecordedOperation::State;
  for (auto it = now->operations.rbegin(); now->timed && it != now->operations.rend(); ++it) {
    if (is_untimed_broadcast(*it)) return true;
    if (it->state == State::running || it->state == State::finished) break;
  }
  return false;
}

Time Worker::last_active() const {
  Time last{};
  for (const Member* member : members) last = std::max(last, member->now->last_active);
  return last;
}

std::string Worker::name() const {
  return sighting.who->name() + (gpu.empty() ? "" : format(" (GPU {})", gpu));
}

const Member* Group::member(int32_t rank) const {
  const auto found = std::ranges::lower_bound(members, rank, {}, rank_of);
  return found != members.end() && rank_of(*found) == rank ? &*found : nullptr;
}

std::string Group::missing_text() const {
  constexpr size_t most_counted = 1 << 20;
  std::set<int32_t> missing;
  for (int32_t rank = 0; rank < description().ranks && missing.size() < most_counted; ++rank) {
    if (member(rank) == nullptr) missing.insert(missing.end(), rank);
  }
  return format("rank{} {} of {}", missing.size() == 1 ? "" : "s", ranges_text(missing),
                description().text());
}

Groups::Groups(std::span<const Sighting> sightings) {
  std::map<std::pair<uint64_t, int32_t>, Group> by_id;
  for (size_t process = 0; process < sightings.size(); ++process) {
    const Sighting& sighting = sightings[process];
    if (sighting.now == nullptr) continue;
    std::map<std::string_view, Worker*> by_gpu;
    for (const CommunicatorReport& it : sighting.now->communicators) {
      if (it.ranks < 2 || it.rank < 0 || it.rank >= it.ranks) continue;
      Worker*& worker = by_gpu[it.gpu];
      if (worker == nullptr)
        worker = &workers.emplace_back(Worker{workers.size(), process, sighting, it.gpu});
      by_id[{it.id, it.ranks}].members.push_back({&it, same_in(sighting.earlier, it), worker});
    }
  }
  // Ids repeat: in two shrinks of one parent to one size, and always under NCCL_COMM_ID.
  for (auto& [id, group] : by_id) {
    sort_by_rank(group.members);
    if (has_a_rank_twice(group)) std::erase_if(group.members, is_closed);
    if (std::ranges::all_of(group.members, is_closed)) continue;
    if (has_a_rank_twice(group)) blur(group, copies);
    correct_early_ends(group, copies);
    all.push_back(std::move(group));
  }
  for (Group& group : all) {
    for (std::vector<Member>* members : {&group.members, &group.namesakes}) {
      for (Member& member : *members) {
        member.group = &group;
        member.worker->members.push_back(&member);
      }
    }
  }
}

std::string names_of(const Members& members) {
  std::vector<const Identity*> all;
  all.reserve(members.size());
  for (const Member* member : members) all.push_back(member->worker->sighting.who);
  return names_text(members.front()->worker->name(), all);
}

std::string operation_text(const Member& member, const RecordedOperation& operation) {
  const Function function = operation.call.function;
  const char* noun = function == Function::send      ? "send"
                     : function == Function::receive ? "receive"
                                                     : "collective";
  return format("{} {} ({}) on {}", noun, operation.number, operation.call.text(),
                member.now->text());
}

Finding finding_about(Finding::Kind kind, const Members& culprits, const Member& member,
                      const RecordedOperation& operation, std::string summary) {
  Finding finding{kind, std::move(summary)};
  Finding::Scene scene{member.now->id_text(), member.now->name, operation.number, operation.call};
  std::set<std::string> hosts;
  for (const Member* culprit : culprits) {
    finding.nodes.push_back(culprit->worker->process);
    scene.culprits.push_back({culprit->worker->gpu, rank_of(*culprit)});
    hosts.insert(culprit->worker->sighting.who->host);
  }
  if (hosts.size() == 1) finding.host = *hosts.begin();
  if (culprits.size() == 1 && culprits[0]->worker->sighting.who->rank != rank_of(*culprits[0])) {
    finding.evidence.push_back(format("It is rank {} of the communicator's {}",
                                      rank_of(*culprits[0]), culprits[0]->now->ranks));
  }
  finding.scene = std::move(scene);
  return finding;
}

}  // namespace weft::diagnosis
