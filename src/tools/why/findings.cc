#include "tools/why/findings.h"

#include <algorithm>
#include <set>

#include "tools/output.h"

namespace weft::diagnosis {
namespace {

using Kind = Finding::Kind;

constexpr Time least_watched = 500ms;
constexpr size_t most_named = 8;

// Like "0-3, 6".
std::string ranges_text(const std::set<int32_t>& numbers) {
  std::string text;
  size_t ranges = 0;
  for (auto first = numbers.begin(); first != numbers.end();) {
    if (++ranges > most_named) {
      return format("{} and {} more", text, std::distance(first, numbers.end()));
    }
    auto last = first;
    while (std::next(last) != numbers.end() && *std::next(last) == *last + 1) ++last;
    text += format("{}{}", text.empty() ? "" : ", ", *first);
    if (last != first) text += format("-{}", *last);
    first = std::next(last);
  }
  return text;
}

void append(Findings& findings, const Findings& more) {
  findings.insert(findings.end(), more.begin(), more.end());
}

// A frozen rank explains every wait, and a bad rail explains an uneven one.
Findings find_cause(const JobGraph& job) {
  Findings findings = find_frozen(job);
  if (findings.empty()) findings = find_unreachable(job);
  const bool explained = !findings.empty();
  append(findings, find_bad_rails(job));
  // Dumps that a job writes by itself show only the few ranks that saw something wrong.
  if (explained || (!job.hangs && !job.asked)) return findings;
  Findings waits = job.hangs ? find_hang(job) : find_stragglers(job);
  if (!findings.empty()) std::erase_if(waits, [](const auto& it) { return it.kind != Kind::late; });
  append(findings, waits);
  return findings;
}

// What a job did in the seconds before a loss matters only if it had long stood still.
Findings explain_loss(const JobGraph& job) {
  Findings lost = find_lost(job);
  Findings findings = job.stalled ? find_cause(job) : Findings();
  if (findings.empty()) return lost;
  findings.front().evidence.push_back("Later, " + lost.front().summary);
  return findings;
}

Finding nothing_stands_out(const JobGraph& job) {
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
  const Time time(static_cast<Time::rep>(median(watched)));
  if (!missing.empty()) {
    return {Kind::unknown,
            format("nothing stands out, but there is no report from {}", names_of(job, missing))};
  }
  if (watched.empty()) return {Kind::unknown, "no process has a peer"};
  if (!job.asked) return {Kind::unknown, "nothing stands out in these dumps"};
  if (time < least_watched) return {Kind::unknown, "the job was not watched for long enough"};
  const std::string figures =
      format("Over {}, the typical rank waited for its peers {} of the time, and for the wire {}",
             seconds_text(time), percent_text(median(waiting)), percent_text(median(wire)));
  if (median(wire) >= 0.5) {
    return {Kind::healthy,
            "no rank or rail stands out: the network as a whole sets the pace",
            {figures}};
  }
  if (median(waiting) >= 0.85) {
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
  Findings findings = job.losses.empty() ? find_cause(job) : explain_loss(job);
  if (findings.empty()) findings.push_back(nothing_stands_out(job));
  return findings;
}

std::string names_of(const JobGraph& job, std::span<const size_t> nodes) {
  const Node& first = job.nodes[nodes.front()];
  if (nodes.size() == 1) return first.name();
  std::set<int32_t> ranks;
  bool one_host = true;
  for (const size_t place : nodes) {
    ranks.insert(job.nodes[place].who.rank);
    one_host &= job.nodes[place].who.host == first.who.host;
  }
  if (ranks.size() < nodes.size() || *ranks.begin() < 0) {
    return format("{} and {} more", first.name(), nodes.size() - 1);
  }
  return format("ranks {}{}", ranges_text(ranks), one_host ? " on " + first.who.host : "");
}

std::string seconds_text(Time time) {
  const double seconds = std::chrono::duration<double>(time).count();
  return seconds < 100 ? si_text(seconds, "s") : format("{:.0f} s", seconds);
}

std::string percent_text(double share) { return format("{:.0f}%", 100 * share); }

double median(std::vector<double> values) {
  if (values.empty()) return 0;
  const auto middle = values.begin() + std::ssize(values) / 2;
  std::nth_element(values.begin(), middle, values.end());
  return *middle;
}

}  // namespace weft::diagnosis
