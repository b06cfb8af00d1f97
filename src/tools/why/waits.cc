// Follows the waits to their end.
#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "base/text.h"
#include "tools/why/findings.h"

namespace weft::diagnosis {
namespace {

using Kind = Finding::Kind;

constexpr Time least_blocked = 250ms;

// Who waits for whom, by whatever measure.
struct WaitGraph {
  struct Wait {
    size_t from;
    const Edge* edge;
  };

  std::vector<std::vector<Wait>> waits_for;  // for each node, those who wait for it
  std::set<std::string> waiting_hosts;       // on which someone waits for another host

  WaitGraph(const JobGraph& job, const auto& counts) : waits_for(job.nodes.size()) {
    for (size_t from = 0; from < job.nodes.size(); ++from) {
      const Node& node = job.nodes[from];
      for (const Edge& edge : node.edges) {
        if (!counts(node, edge)) continue;
        waits_for[edge.to].push_back({from, &edge});
        if (node.who.host != job.nodes[edge.to].who.host) waiting_hosts.insert(node.who.host);
      }
    }
  }

  // How many others wait for these, directly or through others.
  size_t held_up_by(std::vector<size_t> nodes) const {
    const size_t own = nodes.size();
    std::vector<bool> seen(waits_for.size());
    for (const size_t place : nodes) seen[place] = true;
    for (size_t i = 0; i < nodes.size(); ++i) {
      for (const Wait& wait : waits_for[nodes[i]]) {
        if (!seen[wait.from]) nodes.push_back(wait.from);
        seen[wait.from] = true;
      }
    }
    return nodes.size() - own;
  }
};

using ByHost = std::map<std::string, std::vector<size_t>>;

// Weft does not see NVLink. Where data enters a host at one rank and leaves at another, the second
// seems to wait for nobody. It is excused while its host waits, if it only ever sends or if most
// hosts have such a rank.
ByHost without_excuse(const JobGraph& job, const WaitGraph& waits,
                      const std::vector<size_t>& ends) {
  std::set<std::string> hosts;
  std::set<std::string> with_an_end;
  for (const Node& node : job.nodes) hosts.insert(node.who.host);
  for (const size_t place : ends) with_an_end.insert(job.nodes[place].who.host);
  const bool common = with_an_end.size() > 1 && 2 * with_an_end.size() > hosts.size();
  ByHost suspects;
  for (const size_t place : ends) {
    const Node& node = job.nodes[place];
    if ((common || node.only_sends) && waits.waiting_hosts.contains(node.who.host)) continue;
    suspects[node.who.host].push_back(place);
  }
  return suspects;
}

Finding late(const JobGraph& job, const WaitGraph& waits, const std::vector<size_t>& nodes,
             const char* itself) {
  const size_t others = waits.held_up_by(nodes);
  const bool one = nodes.size() == 1;
  return {.kind = Kind::late,
          .summary =
              format("{} {} late: {} for {}, and {} {}", names_of(job, nodes), one ? "is" : "are",
                     others == 1 ? "another waits" : format("{} others wait", others),
                     one ? "it" : "them", one ? "it waits" : "they wait", itself),
          .nodes = nodes,
          .host = job.nodes[nodes.front()].who.host};
}

const char* object_of(bool data) { return data ? "its data" : "it to post a receive"; }

Finding never_arrives(const JobGraph& job, const WaitGraph& waits,
                      const std::vector<size_t>& nodes) {
  Finding finding = late(job, waits, nodes, "for nobody");
  const auto& [from, edge] = waits.waits_for[nodes.front()].front();
  finding.evidence.push_back(format("{} has waited {} for {}", job.nodes[from].name(),
                                    seconds_text(edge->unmoved), object_of(edge->awaited.data)));
  finding.evidence.emplace_back(job.nodes[nodes.front()].reported()
                                    ? "It is alive, so look at what its program is doing"
                                    : "It answered pings, and wrote no dump of a stall of its own");
  return finding;
}

// Those who are left once everyone whom nobody waits for has been taken away, again and again.
std::vector<size_t> in_cycles(const WaitGraph& waits) {
  const size_t size = waits.waits_for.size();
  std::vector<std::vector<size_t>> awaits(size);
  std::vector<size_t> waiters(size);
  std::vector<size_t> taken;
  for (size_t place = 0; place < size; ++place) {
    for (const auto& wait : waits.waits_for[place]) awaits[wait.from].push_back(place);
    waiters[place] = waits.waits_for[place].size();
    if (waiters[place] == 0) taken.push_back(place);
  }
  for (size_t i = 0; i < taken.size(); ++i) {
    for (const size_t awaited : awaits[taken[i]]) {
      if (--waiters[awaited] == 0) taken.push_back(awaited);
    }
  }
  std::vector<size_t> left;
  for (size_t place = 0; place < size; ++place) {
    if (waiters[place] > 0) left.push_back(place);
  }
  return left;
}

// NCCL posts its receives when a kernel is queued, so all wait for all while the GPUs work through
// what is ahead of it. Only a long wait of that kind is a deadlock.
Finding waiting_in_a_circle(const JobGraph& job, const WaitGraph& waits) {
  const std::vector<size_t> nodes = in_cycles(waits);
  if (nodes.empty()) return {Kind::unknown, "the job stands still, and no rank's waits say why"};
  const auto& [from, edge] = waits.waits_for[nodes.front()].front();
  const std::string example = format("{} has waited {} for {}", job.nodes[from].name(),
                                     seconds_text(edge->unmoved), job.nodes[nodes.front()].name());
  if (!job.stalled) {
    return {Kind::unknown, "all wait, but not for long yet; ask again in 10 s", {example}};
  }
  return {Kind::deadlock,
          format("{} wait for each other", names_of(job, nodes)),
          {example, "They may have called different collectives, or a kernel of one is stuck"},
          nodes};
}

double awaited_share(const Edge& edge) { return std::max(edge.data_share, edge.receive_share); }

// One hiccup of a second does not make a rank late, and nor does a share too small to matter.
double margin_for(const Node& node) {
  const std::chrono::duration<double> watched = std::max<Time>(node.watched, 2s);
  return std::max(0.15, 1s / watched);
}

// How far the nearer half of `values` lies from `middle`. Where all ranks differ, as on crowded
// hosts, it takes more to stand out.
double usual_distance(std::vector<double> values, double middle) {
  for (double& value : values) value = -std::abs(value - middle);
  return -upper_median(values);
}

}  // namespace

Findings find_hang(const JobGraph& job) {
  const auto blocked = [](const Node& node) { return node.blocked >= least_blocked; };
  const WaitGraph waits(
      job, [&](const Node& node, const Edge& edge) { return blocked(node) && edge.awaited.any(); });
  std::vector<size_t> ends;
  for (size_t place = 0; place < job.nodes.size(); ++place) {
    if (!waits.waits_for[place].empty() && !blocked(job.nodes[place])) ends.push_back(place);
  }
  if (ends.empty()) return {waiting_in_a_circle(job, waits)};

  // A rank that is busy with other peers, as in a pipeline, may be waiting its turn like the rest.
  std::erase_if(ends, [&](size_t place) { return job.nodes[place].moving; });
  if (ends.empty()) return find_stragglers(job);

  const ByHost suspects = without_excuse(job, waits, ends);
  Findings findings;
  std::vector<size_t> unheard;
  for (const auto& [host, nodes] : suspects) {
    // Only those who wait write a dump of a stall, so one host without any is telling.
    if (job.nodes[nodes.front()].reported() || (!job.asked && suspects.size() == 1)) {
      findings.push_back(never_arrives(job, waits, nodes));
    } else {
      unheard.insert(unheard.end(), nodes.begin(), nodes.end());
    }
  }
  if (!unheard.empty()) {
    findings.push_back({Kind::unknown, format("the waits lead to {}, and there the reports end",
                                              names_of(job, unheard))});
  }
  if (!findings.empty()) return findings;
  return {{Kind::unknown, "every host waits for another, and Weft does not see inside a host"}};
}

Findings find_stragglers(const JobGraph& job) {
  std::vector<double> shares;
  for (const Node& node : job.nodes) {
    if (!node.edges.empty()) shares.push_back(node.waiting_share);
  }
  const double typical = upper_median(shares);
  const double unusual = typical - 2 * usual_distance(shares, typical);
  const WaitGraph waits(job, [](const Node& node, const Edge& edge) {
    return awaited_share(edge) >= margin_for(node);
  });
  const auto keenest = [&](size_t place) {
    return *std::ranges::max_element(waits.waits_for[place], {},
                                     [](const auto& wait) { return awaited_share(*wait.edge); });
  };
  std::vector<size_t> ends;
  for (size_t place = 0; place < job.nodes.size(); ++place) {
    const Node& node = job.nodes[place];
    if (!node.reported() || waits.waits_for[place].empty()) continue;
    if (node.waiting_share + margin_for(node) > unusual) continue;
    if (node.waiting_share + margin_for(node) > job.nodes[keenest(place).from].waiting_share)
      continue;
    ends.push_back(place);
  }
  ByHost suspects = without_excuse(job, waits, ends);
  const auto share_of = [&](size_t place) { return job.nodes[place].waiting_share; };
  double least = 1;
  for (auto& [host, nodes] : suspects) {
    std::ranges::stable_sort(nodes, {}, share_of);
    least = std::min(least, share_of(nodes.front()));
  }
  Findings findings;
  for (const auto& [host, nodes] : suspects) {
    const Node& node = job.nodes[nodes.front()];
    if (node.waiting_share > least + margin_for(node)) continue;  // it waits for a later one
    Finding finding = late(job, waits, nodes, node.waiting_share < 0.1 ? "for nobody" : "least");
    const auto [from, edge] = keenest(nodes.front());
    finding.evidence = {
        format("Over {}, it waited {} of the time, and the typical rank {}",
               seconds_text(node.watched), percent_text(node.waiting_share), percent_text(typical)),
        format("{} waited {} of the time for {}", job.nodes[from].name(),
               percent_text(awaited_share(*edge)),
               object_of(edge->data_share >= edge->receive_share))};
    findings.push_back(finding);
  }
  std::ranges::stable_sort(findings, {},
                           [&](const Finding& it) { return share_of(it.nodes.front()); });
  return findings;
}

}  // namespace weft::diagnosis
