#include "tools/why/findings.h"

#include <algorithm>
#include <set>

#include "base/text.h"
#include "inquiry/judge.h"

namespace weft::diagnosis {
namespace {

using Kind = Finding::Kind;

void append(Findings& findings, const Findings& more) {
  findings.insert(findings.end(), more.begin(), more.end());
}

bool is_fault(const Finding& finding) {
  return finding.kind != Kind::healthy && finding.kind != Kind::unknown;
}

Groups groups_of(const JobGraph& job, const Report* Node::*report) {
  std::vector<Sighting> sightings;
  sightings.reserve(job.nodes.size());
  for (const Node& node : job.nodes) {
    const bool awaits_no_peer = !node.edges.empty() && !node.moving && node.blocked == Time{};
    sightings.push_back({&node.who, node.*report, node.earlier, awaits_no_peer});
  }
  return Groups(sightings);
}

// The network's waits also form a circle round a stuck GPU. And a rank that has launched all that
// the others have is not late, whoever waits for it.
Findings find_untimed_hang(const JobGraph& job, const Groups& groups) {
  const auto is_known = [](const Group& group) {
    return group.is_whole() &&
           std::ranges::all_of(group.members, [](const Member& it) { return it.now->numbered; });
  };
  const bool all_have_launched =
      std::ranges::all_of(groups.all, is_known) && std::ranges::none_of(job.nodes, &Node::moving);
  Findings findings = find_hang(job);
  for (Finding& it : findings) {
    if (it.kind == Kind::deadlock || (it.kind == Kind::late && all_have_launched)) {
      it = {Kind::unknown,
            "the job stands still, and the launches do not show why",
            {"On the network, " + it.summary}};
    }
    if (it.kind == Kind::unknown) it.evidence.emplace_back(missing_times);
  }
  return findings;
}

// The communicators' records see more than the network does, so they are asked first. The network
// still sees one-sided transfers, and the waits of a job whose GPUs give no times.
Findings find_waits(const JobGraph& job, const Groups& groups) {
  Findings stall = find_stall(groups, short_stall);
  if (!stall.empty() && stall.front().kind != Kind::healthy) return stall;
  if (Findings slow = job.asked ? find_slow_ranks(groups) : Findings(); !slow.empty()) return slow;
  if (!stall.empty()) return stall;
  const bool timed =
      std::ranges::any_of(groups.all, [](const Group& it) { return it.description().timed; });
  if (job.hangs && !timed && !groups.all.empty()) return find_untimed_hang(job, groups);
  if (job.hangs && !(timed && std::ranges::any_of(job.nodes, &Node::moving))) return find_hang(job);
  // Dumps that a job writes by itself show only the few ranks that saw something wrong.
  return job.asked && !timed ? find_stragglers(job) : Findings();
}

// A frozen rank explains every wait, and a bad rail explains an uneven one.
Findings find_cause(const JobGraph& job, const Groups& groups) {
  Findings findings = find_frozen(job);
  if (findings.empty()) findings = find_unreachable(job);
  const bool explained = !findings.empty();
  append(findings, find_bad_rails(job));
  if (explained) return findings;
  Findings waits = find_waits(job, groups);
  if (!findings.empty()) {
    std::erase_if(waits,
                  [](const Finding& it) { return !is_fault(it) || it.kind == Kind::deadlock; });
  }
  append(findings, waits);
  return findings;
}

// What a job did in the seconds before a loss matters only if it had long stood still.
Findings explain_loss(const JobGraph& job, const Groups& groups) {
  Findings lost = find_lost(job);
  const bool stalled = job.stalled || !find_stall(groups, long_stall).empty();
  Findings findings = stalled ? find_cause(job, groups) : Findings();
  if (findings.empty() || (!groups.all.empty() && !is_fault(findings.front()))) return lost;
  findings.front().evidence.push_back("Later, " + lost.front().summary);
  return findings;
}

Finding nothing_stands_out(const JobGraph& job, const Groups& groups) {
  std::vector<size_t> missing;
  std::vector<double> waiting;
  std::vector<double> wire;
  std::vector<double> watched;
  bool moving = false;
  for (size_t place = 0; place < job.nodes.size(); ++place) {
    const Node& node = job.nodes[place];
    if (!node.reported()) missing.push_back(place);
    if (node.edges.empty()) continue;
    moving |= node.moving;
    waiting.push_back(node.waiting_share);
    wire.push_back(std::ranges::max_element(node.edges, {}, &Edge::wire_share)->wire_share);
    watched.push_back(node.watched.count());
  }
  const Time time(static_cast<Time::rep>(upper_median(watched)));
  if (!missing.empty()) {
    return {Kind::unknown,
            format("nothing stands out, but there is no report from {}", names_of(job, missing))};
  }
  if (!groups.all.empty()) {
    Finding finding = judge_the_rest(groups, moving && job.asked);
    if (finding.kind != Kind::healthy || upper_median(wire) < 0.5) return finding;
  }
  if (watched.empty()) return {Kind::unknown, "no process has a peer"};
  if (!job.asked) return {Kind::unknown, "nothing stands out in these dumps"};
  if (time < least_watched) return {Kind::unknown, "the job was not watched for long enough"};
  const std::string figures = format(
      "Over {}, the typical rank waited for its peers {} of the time, and for the wire {}",
      seconds_text(time), percent_text(upper_median(waiting)), percent_text(upper_median(wire)));
  if (upper_median(wire) >= 0.5) {
    return {Kind::healthy,
            "no rank or rail stands out: the network as a whole sets the pace",
            {figures}};
  }
  if (upper_median(waiting) >= 0.85) {
    return {
        Kind::healthy,
        "the network is not the limit",
        {figures, "NCCL posts receives ahead of the GPUs, so one slow GPU would look the same"}};
  }
  return {Kind::healthy,
          "the network is not the limit, and no rank is late",
          {moving ? figures : format("No message was sent or received in {}", seconds_text(time))}};
}

}  // namespace

Findings diagnose(const JobGraph& job) {
  const Groups groups = groups_of(job, &Node::now);
  Findings others = job.losses.empty() ? find_cause(job, groups) : explain_loss(job, groups);
  // Once ranks have disagreed, their waits say nothing more.
  Findings findings = find_disagreements(groups_of(job, &Node::latest));
  if (!findings.empty())
    std::erase_if(others, [](const Finding& it) { return it.kind >= Kind::late; });
  append(findings, others);
  if (findings.empty()) findings.push_back(nothing_stands_out(job, groups));
  return findings;
}

std::string names_of(const JobGraph& job, std::span<const size_t> nodes) {
  std::vector<const Identity*> all;
  all.reserve(nodes.size());
  for (const size_t place : nodes) all.push_back(&job.nodes[place].who);
  return names_text(job.nodes[nodes.front()].name(), all);
}

}  // namespace weft::diagnosis
