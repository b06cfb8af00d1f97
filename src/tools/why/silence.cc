// Processes that have gone, and those that no longer answer.
#include <algorithm>
#include <map>
#include <set>

#include "base/text.h"
#include "tools/why/findings.h"

namespace weft::diagnosis {
namespace {

using Kind = Finding::Kind;

// A process that has lost a peer fails in its turn, so the first to go is one that had lost nobody.
const Loss& first_cause(const JobGraph& job) {
  std::set<size_t> bereaved;
  for (const Loss& loss : job.losses) {
    if (loss.observer != loss.peer) bereaved.insert(loss.observer);
  }
  const auto found = std::ranges::find_if(
      job.losses, [&](const Loss& loss) { return !bereaved.contains(loss.peer); });
  return found == job.losses.end() ? job.losses.front() : *found;
}

struct Silence {
  Time longest{};
  std::vector<size_t> observers;
};

std::map<size_t, Silence> silences(const JobGraph& job) {
  std::map<size_t, Silence> silent;
  for (size_t place = 0; place < job.nodes.size(); ++place) {
    const Node& node = job.nodes[place];
    if (node.state == Node::State::unanswered || node.state == Node::State::stuck) silent[place];
    for (const Edge& edge : node.edges) {
      // A dump of a stall may come sooner than `long_silence`. Then silence for most of the wait
      // will do, since a peer may freeze a moment after the wait has begun.
      const bool mostly_silent =
          job.stalled && edge.silence >= 1s && 4 * edge.silence >= 3 * edge.unmoved;
      if ((edge.silence < long_silence && !mostly_silent) || job.nodes[edge.to].reported())
        continue;
      Silence& silence = silent[edge.to];
      silence.longest = std::max(silence.longest, edge.silence);
      if (std::ranges::count(silence.observers, place) == 0) silence.observers.push_back(place);
    }
  }
  return silent;
}

Finding frozen_on_one_host(const JobGraph& job, const std::vector<size_t>& nodes,
                           const Silence& silence) {
  const Node& node = job.nodes[nodes.front()];
  Finding finding{.kind = Kind::frozen, .nodes = nodes, .host = node.who.host};
  const std::string subject = names_of(job, nodes) + (nodes.size() == 1 ? " is" : " are");
  if (node.state == Node::State::stuck) {
    finding.summary = subject + " stuck in a call, probably in a driver";
  } else if (node.state == Node::State::unanswered) {
    finding.summary = subject + " frozen";
    finding.evidence.push_back(
        format("The host is running, and pid {} on it does not answer", node.who.pid));
  } else {
    finding.summary = subject + " frozen, or the host is down or cut off";
  }
  if (!silence.observers.empty()) {
    finding.evidence.push_back(format("It has answered no ping from {} for {}",
                                      names_of(job, silence.observers),
                                      seconds_text(silence.longest)));
  }
  return finding;
}

}  // namespace

Findings find_lost(const JobGraph& job) {
  const Loss& first = first_cause(job);
  const Node& node = job.nodes[first.peer];
  const bool aborted = std::ranges::any_of(job.losses, [&](const Loss& loss) {
    return loss.observer == first.peer && loss.peer == first.peer && loss.at <= first.at + 1s;
  });
  const bool silent = first.cause.find("is silent") != std::string::npos;
  Finding finding{.kind = silent ? Kind::frozen : Kind::lost,
                  .summary = node.name() + (silent    ? " is frozen, or the host is down or cut off"
                                            : aborted ? " was the first to abort"
                                                      : " was the first to be lost"),
                  .nodes = {first.peer},
                  .host = node.who.host};
  if (first.observer != first.peer) {
    finding.evidence.push_back(
        format("As {} saw it: {}", job.nodes[first.observer].name(), first.cause));
  }
  if (first.age >= 1min) {
    finding.evidence.push_back(format("That was {} before the report", seconds_text(first.age)));
  }
  std::set<size_t> later;
  for (const Loss& loss : job.losses) later.insert(loss.peer);
  later.erase(first.peer);
  if (!later.empty()) {
    finding.evidence.push_back(
        format("{} went after it", names_of(job, std::vector(later.begin(), later.end()))));
  }
  return {finding};
}

Findings find_frozen(const JobGraph& job) {
  const std::map<size_t, Silence> silent = silences(job);
  std::map<std::string, std::vector<size_t>> by_host;
  for (const auto& [place, silence] : silent) by_host[job.nodes[place].who.host].push_back(place);
  Findings findings;
  for (const auto& [host, nodes] : by_host) {
    findings.push_back(frozen_on_one_host(job, nodes, silent.at(nodes.front())));
  }
  return findings;
}

}  // namespace weft::diagnosis
