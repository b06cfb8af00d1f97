// A job that moves. The rank that comes last to a collective has the shortest kernel for it, so
// only durations are compared here.
#include <algorithm>
#include <map>

#include "base/text.h"
#include "inquiry/judge.h"

namespace weft::diagnosis {
namespace {

using Kind = Finding::Kind;
using State = RecordedOperation::State;

constexpr Time longest_hiccup = 1s;

constexpr const char* missing_ends =
    "What is missing is the ends of some kernels. NCCL gives those only under NCCL_ALGO=Ring";

bool was_watched(const Member& member) {
  return member.earlier != nullptr && member.now->timed &&
         member.worker->watched() >= least_watched;
}

double share_of(const Member& member, Time CommunicatorReport::*time) {
  if (!was_watched(member)) return 0;
  return in_seconds(member.now->*time - member.earlier->*time) /
         in_seconds(member.worker->watched());
}

double barrier_share(const Member* member) {
  return share_of(*member, &CommunicatorReport::barrier_time);
}

// On all of its communicators: a rank that is late here because it waits there is not the cause.
double kernel_share(const Member* member) {
  double share = 0;
  for (const Member* it : member->worker->members)
    share += share_of(*it, &CommunicatorReport::kernel_time);
  return share;
}

bool may_compare_stages(const Member& member) {
  const Members& all = member.worker->members;
  return std::ranges::any_of(all, [](const Member* it) { return !it->now->exchanges.empty(); }) &&
         std::ranges::none_of(
             all, [&](const Member* it) { return it->now->ranks > member.now->ranks; }) &&
         std::ranges::none_of(all, [&](const Member* it) {
           return it != &member && it->now->ranks == member.now->ranks &&
                  !it->now->exchanges.empty();
         });
}

// The ranks with which it shares a smaller communicator that has only collectives are of its stage.
bool lags_within_its_stage(const Member& member) {
  const double own = kernel_share(&member);
  bool has_replicas = false;
  for (const Member* smaller : member.worker->members) {
    if (smaller->now->ranks >= member.now->ranks || !smaller->now->exchanges.empty()) continue;
    for (const Member& replica : smaller->group->members) {
      if (&replica == smaller) continue;
      if (kernel_share(&replica) - own < least_lag) return false;
      has_replicas = true;
    }
  }
  return has_replicas;
}

// Its waits may not show in a communicator that lacks the witness. Where both are members, both
// leave each barrier together.
bool may_wait_elsewhere(const Member& suspect, const Member& witness) {
  return std::ranges::any_of(suspect.worker->members, [&](const Member* it) {
    const auto& theirs = witness.worker->members;
    return it->group->waits != Group::Waits::measured &&
           std::ranges::count(theirs, it->group, &Member::group) == 0;
  });
}

// How much longer the witness's kernels were, in the collectives that both reports list.
struct Comparison {
  const RecordedOperation* worst = nullptr;
  Time longest{};
  Time total{};
  Time span{};

  Comparison(const Member& suspect, const Member& witness) {
    const Time watch_began = witness.worker->sighting.earlier->taken;
    for (const RecordedOperation& theirs : witness.now->operations) {
      if (!theirs.call.is_barrier() || theirs.state == State::queued) continue;
      if (worst == nullptr) worst = &theirs;
      const RecordedOperation* ours = suspect.collective(theirs.number);
      if (ours == nullptr || ours->state != State::finished ||
          theirs.started() + theirs.duration < watch_began)
        continue;
      const Time more = std::max(theirs.duration - ours->duration, Time{});
      span = std::max(span, witness.worker->taken() - theirs.started());
      total += more;
      if (more > longest) std::tie(worst, longest) = std::pair(&theirs, more);
    }
  }

  bool recurs() const { return 2 * longest < total && total > span * least_lag / 2; }
};

Finding slow(const Members& culprits, const Member& witness, const RecordedOperation& operation,
             double lag) {
  const Member& first = *culprits.front();
  const double queued = share_of(first, &CommunicatorReport::queued_time);
  const double usually_queued = share_of(witness, &CommunicatorReport::queued_time);
  const bool gpu = queued - usually_queued > lag / 2;
  const std::string what = gpu ? format("the GPU of {} is slow", names_of(culprits))
                               : format("{} {} late on the host", names_of(culprits),
                                        culprits.size() == 1 ? "is" : "are");
  Finding finding = finding_about(gpu ? Kind::gpu_slow : Kind::late, culprits, witness, operation,
                                  format("{}: the others keep waiting for it, as in {}", what,
                                         operation_text(witness, operation)));
  finding.evidence.push_back(format("Over {}, it spent {} of the time in NCCL's kernels, and {} {}",
                                    seconds_text(first.worker->watched()),
                                    percent_text(kernel_share(&first)), witness.worker->name(),
                                    percent_text(kernel_share(&witness))));
  if (operation.ends_early && first.now->hosts > 1) {
    finding.evidence.emplace_back("Those times rest on the hosts' clocks, which seem to agree");
  }
  finding.evidence.push_back(
      gpu ? format("Its launches waited for the GPU's other work {} of the time, against {}",
                   percent_text(queued), percent_text(usually_queued))
          : "Its GPU starts each launch promptly. A program that waits for a slow GPU before it "
            "launches looks the same");
  return finding;
}

Finding unclear(const Members& suspects, const Member& witness,
                const RecordedOperation& operation) {
  return {Kind::unknown,
          format("the others keep waiting for {}, as in {}, but the cause may lie in another "
                 "communicator",
                 names_of(suspects), operation_text(witness, operation)),
          {missing_ends}};
}

// Those below the widest gap in the waits, where at least half of the ranks are above it.
void add_slow_ranks(std::multimap<double, Finding, std::greater<>>& findings,
                    std::vector<bool>& named, const Group& group) {
  Members members;
  for (const Member& member : group.members) {
    if (was_watched(member)) members.push_back(&member);
  }
  if (members.size() < 2) return;
  std::ranges::stable_sort(members, {}, kernel_share);
  const auto gap_below = [&](size_t i) {
    return kernel_share(members[i]) - kernel_share(members[i - 1]);
  };
  size_t split = 1;
  for (size_t i = 2; i <= members.size() / 2; ++i) {
    if (gap_below(i) > gap_below(split)) split = i;
  }
  const double lag = gap_below(split);
  // A server's later stages also wait more than its first, but only to receive.
  const Member& witness =
      **std::ranges::max_element(std::span(members).subspan(split), {}, barrier_share);
  Members culprits;
  for (const Member* suspect : std::span(members).first(split)) {
    if (lag < least_lag) break;
    if (lag < least_lag_among_stages && may_compare_stages(*suspect) &&
        !lags_within_its_stage(*suspect))
      continue;
    if (barrier_share(&witness) - barrier_share(suspect) < lag / 2) continue;
    if (!named[suspect->worker->place]) culprits.push_back(suspect);
  }
  if (culprits.empty()) return;
  const Comparison comparison(*culprits.front(), witness);
  if (comparison.worst == nullptr) return;
  const bool is_long =
      group.waits == Group::Waits::measured && lag * witness.worker->watched() > longest_hiccup;
  if (!is_long && !comparison.recurs()) return;
  if (std::ranges::any_of(culprits,
                          [&](const Member* it) { return may_wait_elsewhere(*it, witness); })) {
    findings.emplace(0, unclear(culprits, witness, *comparison.worst));
    return;
  }
  for (const Member* culprit : culprits) named[culprit->worker->place] = true;
  findings.emplace(lag, slow(culprits, witness, *comparison.worst, lag));
}

// Why a rank that launches nothing may not simply be idle.
std::optional<Finding> doubt_about(const Member& member) {
  const CommunicatorReport& record = *member.now;
  if (record.closed) return std::nullopt;
  const std::string name = member.worker->name();
  if (record.in_call) {
    return Finding{Kind::unknown, format("{} is inside a call on {} that has launched nothing, as "
                                         "when NCCL connects to a rank that "
                                         "has not called",
                                         name, record.text())};
  }
  if (!record.timed && record.launched > 0) {
    return Finding{Kind::unknown,
                   format("the ranks agree and launch nothing, so the job is idle, replays graphs, "
                          "or is stuck in {}",
                          record.text()),
                   {missing_times}};
  }
  if (member.may_be_in_broadcast()) {
    return Finding{Kind::unknown,
                   format("{} is idle, or is stuck in a broadcast on {}", name, record.text())};
  }
  const auto pending = std::ranges::find_if(record.operations, &RecordedOperation::is_pending);
  if (pending == record.operations.end()) return std::nullopt;
  return Finding{Kind::unknown, format("{} has not finished {}, and no rank is seen to hold it up",
                                       name, operation_text(member, *pending))};
}

}  // namespace

Findings find_slow_ranks(const Groups& groups) {
  std::multimap<double, Finding, std::greater<>> by_lag;
  std::vector<bool> named(groups.workers.size());
  for (const Group& group : groups.all) add_slow_ranks(by_lag, named, group);
  Findings findings;
  for (auto& [lag, finding] : by_lag) {
    if (finding.kind != Kind::unknown || findings.empty()) findings.push_back(std::move(finding));
  }
  return findings;
}

Finding judge_the_rest(const Groups& groups, bool network_moves) {
  std::vector<double> shares;
  bool untimed = false;
  bool moving = network_moves;
  Time watched = Time::max();
  for (const Group& group : groups.all) {
    if (!group.is_whole()) {
      return {Kind::unknown,
              "nothing stands out, but there is no report from " + group.missing_text()};
    }
  }
  for (const Worker& worker : groups.workers) {
    if (worker.members.empty()) continue;
    shares.push_back(kernel_share(worker.members.front()));
    watched = std::min(watched, worker.watched());
    moving |=
        worker.sighting.earlier != nullptr && worker.last_active() > worker.sighting.earlier->taken;
    for (const Member* member : worker.members) {
      untimed |= !member->now->timed && member->now->launched > 0 && !member->now->closed;
    }
  }
  if (!moving) {
    for (const Group& group : groups.all) {
      for (const Member& member : group.members) {
        if (const auto doubt = doubt_about(member)) return *doubt;
      }
    }
    return {Kind::healthy, "the job is idle: every operation has finished, and the ranks agree"};
  }
  if (watched < least_watched) return {Kind::unknown, "the job was not watched for long enough"};
  const auto unseen = std::ranges::find(groups.all, Group::Waits::unknown, &Group::waits);
  if (network_moves && (untimed || unseen != groups.all.end())) {
    return {Kind::healthy,
            "the ranks agree, and the network shows no late rank",
            {"One slow GPU would look the same", untimed ? missing_times : missing_ends}};
  }
  if (untimed) {
    return {Kind::unknown,
            "the ranks agree and the job moves, but a slow GPU or host would look the same",
            {missing_times}};
  }
  if (unseen != groups.all.end()) {
    return {Kind::unknown,
            format("the ranks agree and the job moves, but nothing shows who comes last in {}",
                   unseen->description().text()),
            {missing_ends, "The starts do only for waits of over 10 ms, on clocks that agree"}};
  }
  return {Kind::healthy,
          "the ranks agree, and none keeps the others waiting",
          {format("Over {}, the typical rank spent {} of the time in NCCL's kernels",
                  seconds_text(watched), percent_text(upper_median(shares)))}};
}

}  // namespace weft::diagnosis
