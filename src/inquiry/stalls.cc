// Follows the waits of a job that stands still to their end.
#include <algorithm>
#include <map>

#include "base/text.h"
#include "inquiry/habits.h"
#include "inquiry/holdups.h"
#include "inquiry/judge.h"

namespace weft::diagnosis {
namespace {

using Kind = Finding::Kind;
using State = RecordedOperation::State;

// What keeps a rank that is awaited, and itself waits for nobody that the records show.
enum class Delay { host, gpu, slow_gpu, hidden, untimed, busy };

struct Backlog {
  const RecordedOperation* oldest = nullptr;  // of its queued operations
  bool running = false;
  Time last_kernel{};
  Time longest_delay{};  // of a kernel that did start
};

Backlog backlog_of(const Worker& worker) {
  Backlog backlog;
  for (const Member* member : worker.members) {
    if (member->now->closed) continue;
    for (const RecordedOperation& it : member->now->operations) {
      if (it.state == State::queued && (!backlog.oldest || it.launched < backlog.oldest->launched))
        backlog.oldest = &it;
      if (!it.has_started()) continue;
      backlog.running |= it.state == State::running;
      backlog.last_kernel = std::max(backlog.last_kernel, it.started() + it.duration);
      backlog.longest_delay = std::max(backlog.longest_delay, it.delay);
    }
  }
  return backlog;
}

// Whether it may be waiting in a kernel that gives no times, or for a connection. Among the ranks
// of the awaited communicator such a wait would hold all of them alike.
bool may_wait_unseen(const Member& laggard) {
  return std::ranges::any_of(laggard.worker->members, [&](const Member* member) {
    const CommunicatorReport& record = *member->now;
    if (record.closed) return false;
    const bool untimed =
        record.timed && std::ranges::any_of(record.operations, [](const RecordedOperation& it) {
          return it.state == State::untimed && !is_untimed_broadcast(it);
        });
    const bool alike = member == &laggard;
    return record.in_call || !record.numbered || (untimed && !alike) ||
           member->may_be_in_broadcast();
  });
}

// Without the GPU's times, a late host looks like one that waits for an operation it has launched,
// which any rank's GPU may hold up. Only the network can tell, if all of its operations use that.
bool may_wait_for_a_gpu(const Member& laggard) {
  const auto is_untimed = [](const Member* it) { return !it->now->timed && it->now->launched > 0; };
  const auto shares_hosts = [](const Member* it) { return it->now->hosts < it->now->ranks; };
  const Worker& worker = *laggard.worker;
  return !laggard.now->closed && std::ranges::any_of(worker.members, is_untimed) &&
         (!worker.sighting.awaits_no_peer || std::ranges::any_of(worker.members, shares_hosts));
}

// Whether the laggard has launched a collective that the waiter launched after the awaited one.
bool has_gone_past(const Member& laggard, const Holdup& holdup) {
  for (const Member* ours : laggard.worker->members) {
    for (const Member* theirs : holdup.waiter().worker->members) {
      if (theirs->group != ours->group || !theirs->now->numbered || !ours->now->numbered) continue;
      const auto is_later = [&](const RecordedOperation& it) {
        return !it.call.is_p2p() && it.launched > holdup.operation->launched &&
               it.number <= ours->now->collectives;
      };
      if (std::ranges::any_of(theirs->now->operations, is_later)) return true;
    }
  }
  return false;
}

Delay delay_of(const Member& laggard, const Holdup& holdup) {
  const Worker& worker = *laggard.worker;
  const Backlog backlog = backlog_of(worker);
  const Time since = backlog.oldest ? std::max(backlog.oldest->launched, backlog.last_kernel)
                                    : worker.last_active();
  const Time still = worker.taken() - since;
  if (backlog.running || still < std::min(holdup.waited() / 2, long_stall)) return Delay::busy;
  if (may_wait_unseen(laggard)) return Delay::hidden;
  if (backlog.oldest == nullptr) return may_wait_for_a_gpu(laggard) ? Delay::untimed : Delay::host;
  return still < long_stall && 2 * backlog.longest_delay > still ? Delay::slow_gpu : Delay::gpu;
}

// A stage that has taken work in, or has been sent work, and has not passed it on is not idle.
// Requests enter at rank 0, which may well receive more than it sends.
bool holds_work(const Member& laggard) {
  uint64_t sends = 0;
  uint64_t receives = 0;
  const RecordedOperation* last = nullptr;
  bool all_counted = true;
  for (const Member* member : laggard.worker->members) {
    all_counted &= member->tells_of(member->now->ranks - 1);
    for (const Exchange& exchange : member->now->exchanges) {
      sends += exchange.sends;
      receives += exchange.receives;
    }
    const auto& operations = member->now->operations;
    if (!operations.empty() && (!last || operations.back().launched > last->launched))
      last = &operations.back();
    for (const Exchange& exchange : member->now->exchanges) {
      const Member* peer = member->group->member(exchange.peer);
      if (peer && peer->p2p_count(Function::send, member->now->rank) > exchange.receives)
        return true;
    }
  }
  return all_counted && laggard.now->rank != 0 && sends > 0 && receives > sends &&
         last != nullptr && last->call.function == Function::receive;
}

Finding cannot_follow(const Holdup& holdup, std::string reason) {
  Finding finding =
      finding_about(Kind::unknown, {}, holdup.waiter(), *holdup.operation, holdup.text());
  finding.evidence.push_back(std::move(reason));
  if (!holdup.waiter().now->timed) finding.evidence.emplace_back(missing_times);
  if (!holdup.laggards.empty()) finding.scene->awaited = names_of(holdup.laggards);
  if (holdup.only_receives()) finding.scene.reset();  // it may be no stall at all
  return finding;
}

Finding blame(const Holdup& holdup, Delay delay, const Members& culprits) {
  const std::string subject = names_of(culprits);
  if (delay == Delay::hidden) {
    return cannot_follow(holdup, format("The waits lead to {}, which may itself be waiting: it is "
                                        "inside an NCCL call, or has operations without GPU times",
                                        subject));
  }
  if (delay == Delay::untimed || (delay == Delay::busy && may_wait_for_a_gpu(*culprits.front()))) {
    return cannot_follow(holdup,
                         format("It has not been launched by {}. That may be a late host, or one "
                                "that waits for a stuck GPU, which need not be its own",
                                subject));
  }
  if (delay == Delay::host && holdup.arrived == 1 && culprits.size() > 1) {
    return cannot_follow(
        holdup,
        format("No other rank has called it, so either that call is one too many, or {} are late",
               subject));
  }
  const Member& first = *culprits.front();
  const char* verb = culprits.size() == 1 ? "is" : "are";
  const Kind kind = delay == Delay::gpu        ? Kind::gpu_stuck
                    : delay == Delay::slow_gpu ? Kind::gpu_slow
                                               : Kind::late;
  const std::string what = kind == Kind::late ? format("{} {} late on the host", subject, verb)
                                              : format("the GPU of {} is {}", subject,
                                                       kind == Kind::gpu_slow ? "slow" : "stuck");
  Finding finding = finding_about(kind, culprits, holdup.waiter(), *holdup.operation,
                                  format("{}: {}", what, holdup.text()));
  if (kind != Kind::late) {
    finding.evidence.push_back(
        format("Its host launched an operation {} ago, and the GPU is still at the work before it",
               seconds_text(first.worker->taken() - backlog_of(*first.worker).oldest->launched)));
  } else if (first.now->closed) {
    finding.evidence.emplace_back("It has closed the communicator without calling that");
  } else if (delay == Delay::busy) {
    finding.evidence.emplace_back(
        "It goes on with other operations, so it may have skipped that one");
  } else {
    finding.evidence.push_back(
        format("It has launched nothing for {}. It may have skipped that call, or be {}",
               seconds_text(first.worker->taken() - first.worker->last_active()),
               first.now->captured ? "waiting for its GPU to reach a graph"
                                   : "busy, or waiting for its own GPU"));
  }
  return finding;
}

Finding skipped_by(const Member& culprit, const Holdup& holdup) {
  Finding finding =
      finding_about(Kind::skipped, {&culprit}, holdup.waiter(), *holdup.operation,
                    format("{} skipped {}, or called it out of order", culprit.worker->name(),
                           operation_text(holdup.waiter(), *holdup.operation)));
  finding.evidence.push_back(holdup.text());
  return finding;
}

// Launches alone show that two ranks differ in their order, and their habits show which is wrong.
std::optional<Finding> out_of_order(const Holdup& holdup) {
  const Member& waiter = holdup.waiter();
  if (waiter.now->timed) return std::nullopt;
  const auto laggard = std::ranges::find_if(
      holdup.laggards, [&](const Member* it) { return has_gone_past(*it, holdup); });
  if (laggard == holdup.laggards.end()) return std::nullopt;
  const Worker* odd = odd_one_out({waiter.worker, (*laggard)->worker});
  if (odd == (*laggard)->worker) {
    Finding finding = skipped_by(**laggard, holdup);
    finding.evidence.emplace_back("It has left its own pattern of calls, and launched a later one");
    return finding;
  }
  // A program may well post an unusual send or receive long before its counterpart.
  if (odd == nullptr || holdup.operation->call.is_p2p() || holdup.waiters.size() > 1)
    return std::nullopt;
  Finding finding =
      finding_about(Kind::skipped, {&waiter}, waiter, *holdup.operation,
                    format("{} skipped an operation before {}, or called that out of order",
                           odd->name(), operation_text(waiter, *holdup.operation)));
  finding.evidence.emplace_back(
      "It has left its own pattern of calls, and no other rank has launched that one");
  return finding;
}

class Stall {
 public:
  Stall(const Groups& groups, Time patience)
      : groups_(groups),
        holdups_(find_holdups(groups, patience)),
        waits_in_(groups.workers.size()) {
    for (const Holdup& holdup : holdups_) {
      for (const Member* waiter : holdup.waiters) {
        const Holdup*& earliest = waits_in_[waiter->worker->place];
        if (earliest == nullptr) earliest = &holdup;
      }
    }
  }

  Findings judge() {
    if (holdups_.empty()) return {};
    for (const Holdup& holdup : holdups_) {
      if (const std::optional<Finding> finding = out_of_order(holdup)) return {*finding};
    }
    Findings findings = ends_of_the_waits();
    if (findings.empty()) findings = circle();
    if (findings.empty()) findings = unexplained();
    if (findings.empty() && idle_ != nullptr) {
      findings.push_back(
          {Kind::healthy,
           "the job is idle: its ranks only wait to receive",
           {idle_->text(),
            format("If it should be at work, look at {}, which has nothing under way",
                   names_of(idle_->laggards))}});
    }
    std::ranges::stable_partition(findings,
                                  [](const Finding& it) { return it.kind != Kind::unknown; });
    return findings;
  }

 private:
  Findings ends_of_the_waits() {
    const bool all_receive = std::ranges::all_of(holdups_, &Holdup::only_receives);
    std::vector<bool> judged(waits_in_.size());
    Findings findings;
    for (const Holdup& holdup : holdups_) {
      std::map<Delay, Members> ends;
      for (const Member* laggard : holdup.laggards) {
        const size_t place = laggard->worker->place;
        if (waits_in_[place] != nullptr || judged[place]) continue;
        const Delay delay = delay_of(*laggard, holdup);
        const bool has_not_called = holdup.operation->call.is_barrier() &&
                                    laggard->now->collectives < holdup.operation->number;
        if (delay == Delay::busy && !(has_not_called && holdup.waited() >= long_stall &&
                                      !backlog_of(*laggard->worker).oldest))
          continue;
        const bool may_be_idle =
            delay == Delay::host || (delay == Delay::untimed && !has_gone_past(*laggard, holdup));
        if (may_be_idle && all_receive && !holds_work(*laggard)) {
          idle_ = &holdup;
          continue;
        }
        judged[place] = true;
        ends[delay].push_back(laggard);
      }
      for (const auto& [delay, culprits] : ends) findings.push_back(blame(holdup, delay, culprits));
    }
    return findings;
  }

  // In a circle somebody has left an operation out, or has two in another order than the rest.
  Findings circle() const {
    const std::vector<bool> in_circle = workers_in_circles(groups_, holdups_);
    std::vector<const Worker*> waiting;
    std::map<size_t, std::pair<const Member*, const Holdup*>> awaited;  // by the worker's place
    std::set<size_t> outvoted;
    for (const Worker& worker : groups_.workers) {
      if (waits_in_[worker.place] != nullptr) waiting.push_back(&worker);
    }
    for (const Holdup& holdup : holdups_) {
      if (std::ranges::none_of(holdup.waiters,
                               [&](const Member* it) { return in_circle[it->worker->place]; }))
        continue;
      for (const Member* laggard : holdup.laggards) {
        const size_t place = laggard->worker->place;
        const Holdup* own = waits_in_[place];
        if (own == nullptr) continue;
        awaited.try_emplace(place, laggard, &holdup);
        if (holdup.laggards.size() < holdup.arrived && own->arrived < own->laggards.size())
          outvoted.insert(place);
      }
    }
    if (awaited.empty()) return {};
    const Worker* odd = odd_one_out(waiting);
    if (odd == nullptr && outvoted.size() == 1) odd = &groups_.workers[*outvoted.begin()];
    if (odd != nullptr && awaited.contains(odd->place)) {
      const auto [culprit, holdup] = awaited.at(odd->place);
      Finding finding = skipped_by(*culprit, *holdup);
      finding.evidence.push_back("Meanwhile " + waits_in_[odd->place]->text());
      return {finding};
    }
    Members members;
    for (const auto& [place, entry] : awaited) members.push_back(entry.first);
    const Holdup& first = *awaited.begin()->second.second;
    // Receives that are posted ahead form such a circle too, while a stuck GPU holds the hosts up.
    if (!first.waiter().now->timed) {
      return {cannot_follow(
          first, format("{} have each launched what another has not", names_of(members)))};
    }
    Finding finding = finding_about(Kind::deadlock, members, first.waiter(), *first.operation,
                                    format("{} wait for each other", names_of(members)));
    finding.evidence = {first.text(), waits_in_[awaited.begin()->first]->text(),
                        "One of them has skipped an operation or changed their order, and the "
                        "records do not show which"};
    return {finding};
  }

  // The holdups for which no rank is missing its turn.
  Findings unexplained() const {
    for (const Holdup& holdup : holdups_) {
      if (!holdup.laggards.empty()) continue;
      const Member& waiter = holdup.waiter();
      if (holdup.unreported) {
        return {cannot_follow(
            holdup,
            waiter.group->is_whole()
                ? "The report of a rank that it needs is too early, or lacks the replays of graphs"
                : "There is no report from " + waiter.group->missing_text())};
      }
      // Between two ranks, the one that is through may only have handed its data to the network.
      if (holdup.finished < 2 || holdup.finished + 1 != holdup.arrived) {
        return {cannot_follow(
            holdup,
            "Every rank's kernel for it has started, so look at the links between the GPUs")};
      }
      Finding finding = finding_about(Kind::gpu_stuck, {&waiter}, waiter, *holdup.operation,
                                      format("the GPU of {} is stuck in {}", waiter.worker->name(),
                                             operation_text(waiter, *holdup.operation)));
      finding.evidence.push_back(
          format("Its kernel has run for {}, and those of all other ranks have finished. Its links "
                 "may be the cause too",
                 seconds_text(holdup.waited())));
      return {finding};
    }
    return {};
  }

  const Groups& groups_;
  const std::vector<Holdup> holdups_;    // the earliest first
  std::vector<const Holdup*> waits_in_;  // for each worker, or null
  const Holdup* idle_ = nullptr;
};

}  // namespace

Findings find_stall(const Groups& groups, Time patience) { return Stall(groups, patience).judge(); }

}  // namespace weft::diagnosis
