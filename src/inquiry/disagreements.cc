// Ranks that have not launched the same operations.
#include <algorithm>
#include <map>
#include <unordered_map>

#include "base/text.h"
#include "inquiry/habits.h"
#include "inquiry/judge.h"

namespace weft::diagnosis {
namespace {

using Kind = Finding::Kind;

struct Disagreement {
  Time launched;
  Finding finding;
};

std::optional<uint64_t> first_disputed_number(const Group& group) {
  std::unordered_map<uint64_t, uint32_t> digests;
  std::optional<uint64_t> first;
  for (const Member& member : group.members) {
    if (!member.now->numbered) continue;
    for (const RecordedOperation& it : member.now->operations) {
      if (it.call.is_p2p() || digests.try_emplace(it.number, it.digest).first->second == it.digest)
        continue;
      first = std::min(first.value_or(it.number), it.number);
    }
  }
  return first;
}

// The ranks that agree with each other up to `number`, the largest side first.
std::vector<Members> sides_at(const Group& group, uint64_t number) {
  std::map<uint32_t, Members> by_digest;
  for (const Member& member : group.members) {
    const RecordedOperation* operation = member.now->numbered ? member.collective(number) : nullptr;
    if (operation != nullptr) by_digest[operation->digest].push_back(&member);
  }
  std::vector<Members> sides;
  sides.reserve(by_digest.size());
  for (auto& [digest, side] : by_digest) sides.push_back(std::move(side));
  std::ranges::stable_sort(sides, std::greater(), &Members::size);
  return sides;
}

// Whether the culprit has gone on to what follows in the witness's program, rather than called this
// collective with other arguments.
bool is_shifted(const Member& culprit, const Member& witness, uint64_t number) {
  constexpr uint64_t lookahead = 8;
  std::optional<bool> back_in_step;
  for (uint64_t next = number + 1; next <= number + lookahead; ++next) {
    const RecordedOperation* ours = culprit.collective(next);
    const RecordedOperation* theirs = witness.collective(next);
    if (ours == nullptr || theirs == nullptr) break;
    back_in_step = back_in_step.value_or(true) && ours->call == theirs->call;
  }
  if (back_in_step.value_or(false)) return false;
  const Call& called = culprit.collective(number)->call;
  const Call& expected = witness.collective(number)->call;
  const Call* previous = nullptr;
  for (const RecordedOperation& it : witness.now->operations) {
    if (it.call.is_p2p()) continue;
    if (previous != nullptr && *previous == expected && it.call == called) return true;
    previous = &it.call;
  }
  return false;
}

// A digest less its call's own part stands for the calls before it.
bool parted_earlier(const RecordedOperation& ours, const RecordedOperation& theirs) {
  return !ours.call.is_p2p() &&
         ours.digest - ours.call.digest() != theirs.digest - theirs.call.digest();
}

constexpr const char* too_long_ago =
    "The collective that differed came before it, and is no longer in the reports";
constexpr const char* by_habit =
    "The ranks are split evenly, but only this one has left its own pattern of calls";

// Without a majority or a broken habit, both sides are named.
Finding undecided(const Claim& one, const Claim& other) {
  Finding finding =
      finding_about(Kind::mismatch, {&one.member, &other.member}, one.member, one.operation,
                    format("{} and {} disagree about {}", one.member.worker->name(),
                           other.member.worker->name(), operation_text(one.member, one.operation)));
  finding.evidence = {too_long_ago, "The records do not show which of them is right"};
  if (parted_earlier(one.operation, other.operation)) return finding;
  finding.evidence.front() = format("The second has {} in its place", other.operation.call.text());
  finding.scene->expected = other.operation.call;
  return finding;
}

Finding other_call(const Members& culprits, const RecordedOperation& ours, const Members& others,
                   const Call& theirs) {
  Finding finding = finding_about(
      Kind::mismatch, culprits, *culprits.front(), ours,
      format("{} called {}, where {} called {}", names_of(culprits),
             operation_text(*culprits.front(), ours), names_of(others), theirs.text()));
  finding.scene->expected = theirs;
  return finding;
}

// A mismatch that has not hung the job soon drops out of the reports. But if one unusual call in
// place of a usual one accounts for the difference of the digests, that was it.
std::optional<Finding> past_mismatch(const Members& culprits, const Members& others,
                                     uint64_t number) {
  const uint32_t difference =
      culprits.front()->collective(number)->digest - others.front()->collective(number)->digest;
  for (const Novelty& novelty : culprits.front()->now->novelties) {
    for (const RecordedOperation& usual : others.front()->now->operations) {
      if (novelty.number >= number || Call::carry(novelty.call.digest() - usual.call.digest(),
                                                  number - novelty.number) != difference)
        continue;
      return other_call(culprits, {novelty.call, novelty.number}, others, usual.call);
    }
  }
  return std::nullopt;
}

Finding deviation(const Members& culprits, const Members& others, uint64_t number) {
  const Member& culprit = *culprits.front();
  const Member& witness =
      **std::ranges::max_element(others, {}, [](const Member* it) { return it->now->collectives; });
  const RecordedOperation& ours = *culprit.collective(number);
  const RecordedOperation& theirs = *witness.collective(number);
  if (parted_earlier(ours, theirs)) {
    if (std::optional<Finding> past = past_mismatch(culprits, others, number)) return *past;
    Finding finding = finding_about(Kind::mismatch, culprits, culprit, ours,
                                    format("{} parted from {} before {}", names_of(culprits),
                                           names_of(others), operation_text(culprit, ours)));
    finding.evidence.emplace_back(too_long_ago);
    return finding;
  }
  if (!is_shifted(culprit, witness, number)) return other_call(culprits, ours, others, theirs.call);
  Finding finding = finding_about(Kind::skipped, culprits, culprit, ours,
                                  format("{} skipped {}, or called it out of order",
                                         names_of(culprits), operation_text(witness, theirs)));
  finding.evidence.push_back(format("It called {} in its place, which for {} comes next",
                                    ours.call.text(), names_of(others)));
  finding.scene->expected = theirs.call;
  return finding;
}

Finding even_split(const std::vector<Members>& sides, uint64_t number) {
  const auto claim_of = [&](const Members& side) {
    return Claim{*side.front(), *side.front()->collective(number)};
  };
  const Claim claims[] = {claim_of(sides[0]), claim_of(sides[1])};
  const bool is_past = parted_earlier(claims[0].operation, claims[1].operation);
  const Claim* odd = is_past ? nullptr : odd_one_out(claims[0], claims[1]);
  // Half of many ranks may well be on a new path together, and rightly.
  const bool is_pair = sides.size() == 2 && sides[0].size() == 1;
  for (size_t side = 0; side < 2 && is_pair; ++side) {
    if (is_past ? !past_mismatch(sides[side], sides[1 - side], number) : odd != &claims[side])
      continue;
    Finding finding = deviation(sides[side], sides[1 - side], number);
    finding.evidence.emplace_back(by_habit);
    return finding;
  }
  return undecided(claims[0], claims[1]);
}

std::optional<Disagreement> about_a_collective(const Group& group) {
  const std::optional<uint64_t> number = first_disputed_number(group);
  const std::vector<Members> sides = number ? sides_at(group, *number) : std::vector<Members>();
  if (sides.size() < 2) return std::nullopt;
  size_t voters = 0;
  for (const Members& side : sides) voters += side.size();
  return Disagreement{sides[1].front()->collective(*number)->launched,
                      2 * sides[0].size() > voters ? deviation(sides[1], sides[0], *number)
                                                   : even_split(sides, *number)};
}

Finding unequal_sizes(const Claim& send, const Claim& receive) {
  const Claim* odd = odd_one_out(send, receive);
  if (odd == nullptr) return undecided(send, receive);
  const Claim& usual = odd == &send ? receive : send;
  Finding finding =
      other_call({&odd->member}, odd->operation, {&usual.member}, usual.operation.call);
  finding.evidence.emplace_back(by_habit);
  return finding;
}

// Only the sizes count, since a receiver may well read the bytes as another type.
std::optional<Disagreement> about_a_send(const Group& group) {
  for (const Member& sender : group.members) {
    if (!sender.now->numbered || sender.now->exchanges.empty()) continue;
    for (const RecordedOperation& send : sender.now->operations) {
      const Member* receiver =
          send.call.function == Function::send ? group.member(send.call.root) : nullptr;
      if (receiver == nullptr || !receiver->now->numbered) continue;
      const RecordedOperation* receive =
          receiver->p2p(Function::receive, sender.now->rank, send.number);
      if (receive == nullptr || receive->call.bytes() == send.call.bytes()) continue;
      return Disagreement{send.launched, unequal_sizes({sender, send}, {*receiver, *receive})};
    }
  }
  return std::nullopt;
}

}  // namespace

Findings find_disagreements(const Groups& groups) {
  std::vector<Disagreement> found;
  for (const Group& group : groups.all) {
    std::optional<Disagreement> disagreement = about_a_collective(group);
    if (!disagreement) disagreement = about_a_send(group);
    if (disagreement) found.push_back(std::move(*disagreement));
  }
  std::ranges::stable_sort(found, {}, &Disagreement::launched);
  Findings findings;
  for (Disagreement& it : found) findings.push_back(std::move(it.finding));
  return findings;
}

}  // namespace weft::diagnosis
