// Faults of the network. A bad path has two ends, and the end that most bad paths share is blamed.
#include <algorithm>
#include <map>
#include <set>

#include "tools/output.h"
#include "tools/why/findings.h"

namespace weft::diagnosis {
namespace {

using Kind = Finding::Kind;
using End = std::pair<std::string, std::string>;  // a host, and a rail unless all are meant

constexpr double doubtful_below = 0.5;     // of the speed that others reach
constexpr double slow_below = 0.25;        // likewise
constexpr double starved_below = 1.0 / 3;  // of the bytes that another path to the peer carries
constexpr Time shortest_busy = 60ms;       // less than that is only a sample or two
constexpr uint64_t least_bytes = 1 << 16;  // for a speed to mean anything

struct BadPath {
  End from;
  End to;
  std::string evidence;
  double fraction = 0;  // of what it should carry
  bool certain = true;  // or else it counts only if another bad path shares an end with it
};

std::string name_of(const End& end) {
  return end.second.empty() ? end.first : format("{} on {}", end.second, end.first);
}

// A blamed end, its bad paths, and their other ends.
struct Blame {
  End end;
  std::vector<const BadPath*> paths;
  std::set<End> others;
  size_t sending = 0;
};

std::vector<Blame> assign_blame(const std::vector<BadPath>& paths) {
  std::map<End, Blame> tally;
  for (const BadPath& path : paths) {
    for (const auto& [end, other] :
         {std::pair(path.from, path.to), std::pair(path.to, path.from)}) {
      Blame& blame = tally[end];
      blame.end = end;
      blame.paths.push_back(&path);
      blame.others.insert(other);
    }
    ++tally[path.from].sending;
  }
  std::vector<Blame> ends;
  ends.reserve(tally.size());
  for (auto& [end, blame] : tally) ends.push_back(std::move(blame));
  std::ranges::stable_sort(ends, std::greater(),
                           [](const Blame& it) { return std::pair(it.others.size(), it.sending); });
  std::set<const BadPath*> explained;
  std::vector<Blame> blamed;
  for (Blame& blame : ends) {
    std::erase_if(blame.paths, [&](const BadPath* path) { return explained.contains(path); });
    std::ranges::stable_sort(blame.paths, std::greater(), &BadPath::certain);
    const bool certain = !blame.paths.empty() && blame.paths.front()->certain;
    if (!certain && (blame.paths.size() < 2 || blame.others.size() < 2)) continue;
    explained.insert(blame.paths.begin(), blame.paths.end());
    blamed.push_back(std::move(blame));
  }
  return blamed;
}

// `symptom` finishes a sentence whose subject is the blamed end.
Findings findings_for(const JobGraph& job, const std::vector<BadPath>& paths, Kind kind,
                      std::string (*symptom)(const BadPath&)) {
  std::set<std::string> hosts;
  for (const Node& node : job.nodes) hosts.insert(node.who.host);
  std::map<std::string, std::set<std::string>> senders;  // by rail
  for (const BadPath& path : paths) senders[path.from.second].insert(path.from.first);

  Findings findings;
  std::set<std::string> said;
  for (const Blame& blame : assign_blame(paths)) {
    const auto& [host, rail] = blame.end;
    const BadPath& path = *blame.paths.front();
    std::set<std::pair<End, End>> ways;  // which ranks and shards may have in common
    for (const BadPath* each : blame.paths) ways.emplace(each->from, each->to);
    // One bad end makes all its peers' paths bad too, but then it is an end of each of them.
    const bool everywhere = hosts.size() > 2 && 2 * senders[rail].size() > hosts.size() &&
                            2 * ways.size() < senders[rail].size() + 1 && !rail.empty();
    if (everywhere) {
      if (!said.insert(rail).second) continue;
      findings.push_back({.kind = kind,
                          .summary = format("{} on most hosts {}", rail, symptom(path)),
                          .evidence = {path.evidence, "Look at what they share, such as a switch"},
                          .rail = rail});
      continue;
    }
    Finding finding{
        kind, format("{} {}", name_of(blame.end), symptom(path)), {path.evidence}, {}, host, rail};
    finding.evidence.push_back(
        blame.others.size() > 1
            ? format("It is the one end that the bad paths to {} others share", blame.others.size())
            : format("Only its path to {} shows it, so the fault may lie at that end",
                     name_of(*blame.others.begin())));
    findings.push_back(finding);
  }
  return findings;
}

double speed_of(const PathUse& path) {
  return path.bytes / in_seconds(std::max(path.busy, shortest_busy));
}

// Only large messages are spread over all paths, and it takes a few to show how evenly.
const PathUse* fullest_path(const Edge& edge) {
  if (edge.paths.size() < 2 || edge.message_size < (128 << 10)) return nullptr;
  const PathUse& fullest = *std::ranges::max_element(edge.paths, {}, &PathUse::bytes);
  return fullest.bytes >= (1 << 20) ? &fullest : nullptr;
}

// What the job's paths usually do, leaving out those that carry next to nothing.
struct Usual {
  double bytes = 0;
  double speed = 0;
  bool even = false;  // the paths to one peer carry about the same
};

Usual usual_path(const JobGraph& job) {
  std::vector<double> bytes;
  std::vector<double> speeds;
  std::vector<double> evenness;
  for (const Node& node : job.nodes) {
    for (const Edge& edge : node.edges) {
      if (const PathUse* fullest = fullest_path(edge)) {
        const PathUse& emptiest = *std::ranges::min_element(edge.paths, {}, &PathUse::bytes);
        evenness.push_back(static_cast<double>(emptiest.bytes) / fullest->bytes);
      }
      for (const PathUse& path : edge.paths) {
        if (path.bytes < least_bytes) continue;
        bytes.push_back(path.bytes);
        speeds.push_back(speed_of(path));
      }
    }
  }
  return {upper_median(bytes), upper_median(speeds), upper_median(evenness) > 2 * starved_below};
}

// The transport gives each path what it can take, so a slow one is soon nearly idle.
std::optional<BadPath> judge_share(const Edge& edge, const PathUse& path, const Usual& usual) {
  const PathUse* fullest = fullest_path(edge);
  if (fullest == nullptr || path.bytes >= starved_below * fullest->bytes) return std::nullopt;
  const bool slower = path.busy >= 2 * shortest_busy && 2 * speed_of(path) < speed_of(*fullest);
  if (!usual.even && !slower) return std::nullopt;
  return BadPath{
      .evidence = format("{} carried {}, and {} beside it {}", path.rail, si_text(path.bytes, "B"),
                         fullest->rail, si_text(fullest->bytes, "B")),
      .fraction = static_cast<double>(path.bytes) / fullest->bytes,
      .certain = slower};
}

// The speed that a path should have: that of the best other one to the same peer. An only path is
// compared with the job's usual one, if it has a like load and is seldom idle.
double due_speed(const Node& node, const Edge& edge, const PathUse& path, const Usual& usual) {
  double best = 0;
  for (const PathUse& other : edge.paths) {
    if (&other != &path && other.bytes >= least_bytes) best = std::max(best, speed_of(other));
  }
  const bool comparable = 2 * path.busy >= node.watched && 2.0 * path.bytes >= usual.bytes;
  return best == 0 && comparable ? usual.speed : best;
}

std::optional<BadPath> judge_speed(const Node& node, const Edge& edge, const PathUse& path,
                                   const Usual& usual) {
  const double due = due_speed(node, edge, path, usual);
  if (path.bytes < least_bytes || path.busy < 4 * shortest_busy ||
      speed_of(path) >= doubtful_below * due) {
    return std::nullopt;
  }
  return BadPath{.evidence = format("it moved {} while it was busy, and others {}",
                                    si_text(speed_of(path), "B/s"), si_text(due, "B/s")),
                 .fraction = speed_of(path) / due,
                 .certain = 5 * path.busy >= node.watched && speed_of(path) < slow_below * due};
}

std::optional<BadPath> judge(const Node& node, const Edge& edge, const PathUse& path,
                             const Usual& usual) {
  if (path.state == PathState::down) return BadPath{.evidence = "it has failed, and is not back"};
  std::optional<BadPath> bad = judge_share(edge, path, usual);
  if (!bad) bad = judge_speed(node, edge, path, usual);
  if (!node.moving) bad.reset();
  if (path.state == PathState::up || (bad && bad->certain)) return bad;
  return BadPath{.evidence = "the transport has found it slow, and avoids it"};
}

std::string slowness(const BadPath& path) {
  if (path.fraction < 0.01) return "is slow, and carries little or nothing of its share";
  return format("is slow: it carries {} of its share", percent_text(path.fraction));
}

}  // namespace

// Both ends are alive, since both have reported or answer pings, and yet nothing crosses.
Findings find_unreachable(const JobGraph& job) {
  std::vector<BadPath> paths;
  for (const Node& node : job.nodes) {
    for (const Edge& edge : node.edges) {
      const Node& peer = job.nodes[edge.to];
      const bool silent = edge.silence >= long_silence;
      const bool blocked = edge.awaited.wire && edge.unmoved >= long_silence &&
                           std::ranges::none_of(edge.paths, &PathUse::bytes);
      if (!silent && !blocked) continue;
      paths.push_back({{node.who.host, ""},
                       {peer.who.host, ""},
                       silent
                           ? format("{} is alive, and has answered no ping from {} for {}",
                                    peer.name(), node.name(), seconds_text(edge.silence))
                           : format("{} answers pings, and nothing from {} has reached it for {}",
                                    peer.name(), node.name(), seconds_text(edge.unmoved))});
    }
  }
  return findings_for(job, paths, Kind::unreachable,
                      [](const BadPath&) { return std::string("is cut off"); });
}

Findings find_bad_rails(const JobGraph& job) {
  const Usual usual = usual_path(job);
  std::vector<BadPath> down;
  std::vector<BadPath> slow;
  std::set<std::pair<End, End>> avoided;
  for (const Node& node : job.nodes) {
    for (const Edge& edge : node.edges) {
      const Node& peer = job.nodes[edge.to];
      // Nothing crosses to a frozen peer, and that is not the rail's fault.
      if (edge.silence >= 1500ms || (peer.state != Node::State::missing && !peer.reported()))
        continue;
      for (const PathUse& path : edge.paths) {
        const std::optional<BadPath> bad = judge(node, edge, path, usual);
        if (!bad) continue;
        const End from{node.who.host, path.rail};
        const End to{peer.who.host, path.peer_rail};
        if (path.state == PathState::slow) avoided.emplace(from, to);
        (path.state == PathState::down ? down : slow)
            .push_back({from, to,
                        format("From {} to {}, {}", node.name(), peer.name(), bad->evidence),
                        bad->fraction, bad->certain});
      }
    }
  }
  // The end that finds a path slow takes it down, and the other end is not told why.
  std::erase_if(down, [&](const BadPath& path) { return avoided.contains({path.to, path.from}); });
  Findings findings = findings_for(job, down, Kind::rail_down,
                                   [](const BadPath&) { return std::string("is down"); });
  for (Finding& finding : findings_for(job, slow, Kind::rail_slow, slowness)) {
    findings.push_back(std::move(finding));
  }
  return findings;
}

}  // namespace weft::diagnosis
