// The few plain lines with which a comparison ends.
#include <algorithm>

#include "base/settings_values.h"
#include "nccl_log.h"
#include "results.h"
#include "system.h"

namespace weft::bench {
namespace {

// Like "all-reduce at 8 B, 64 KiB (up to 1.52 times); all-gather at 8 B (1.10 times)".
std::string wins(const Results& results, const std::string& winner, const std::string& loser) {
  std::vector<std::string> by_op;
  for (const std::string_view op : op_names) {
    std::vector<std::string> sizes;
    double best = 0;
    for (const Row& row : results.rows) {
      if (row.contender != winner || op_name(row.point.op) != op) continue;
      const Row* other = results.find(row.point, loser);
      if (other == nullptr || !row.beats(*other)) continue;
      sizes.push_back(size_text(row.point.bytes));
      best = std::max(best, other->time() / row.time());
    }
    if (sizes.empty()) continue;
    by_op.push_back(format("{} at {} ({}{:.2f} times)", op, joined(sizes, ", "),
                           sizes.size() > 1 ? "up to " : "", best));
  }
  return joined(by_op, "; ");
}

// A package of Weft may have made it the site's choice already.
bool runs_weft(const Results& results, const std::string& label) {
  const auto found = std::ranges::find(results.contenders, label, &Entrant::label);
  return found != results.contenders.end() && is_weft(found->paths);
}

std::string advice(bool faster, bool slower) {
  if (faster && slower) {
    return "It depends on your job: switch if it spends its time where Weft is faster.";
  }
  if (faster) return "Switch: Weft is faster in places, and slower nowhere.";
  return slower ? "Stay: Weft is slower in places, and faster nowhere."
                : "Speed is no reason to switch: the two are level.";
}

std::vector<std::string> verdict(const Results& results) {
  const std::string& weft = results.candidate;
  if (results.has_failed(weft)) return {"Do not switch: Weft failed here."};
  std::vector<std::string> lines;
  auto rival = results.baselines.begin();
  for (; rival != results.baselines.end() && runs_weft(results, *rival); ++rival) {
    lines.push_back(format("The contender '{}' runs Weft too.", *rival));
  }
  const bool comparable =
      rival != results.baselines.end() && std::ranges::any_of(results.rows, [&](const Row& row) {
        return row.contender == weft && results.find(row.point, *rival) != nullptr;
      });
  if (!comparable) {
    lines.emplace_back("No advice: there are no figures to set beside Weft's.");
    return lines;
  }
  const std::string faster = wins(results, weft, *rival);
  const std::string slower = wins(results, *rival, weft);
  lines.push_back(format("Weft against '{}', with {}:", *rival, results.shape()));
  lines.push_back("Faster: " + (faster.empty() ? "nowhere" : faster));
  lines.push_back("Slower: " + (slower.empty() ? "nowhere" : slower));
  lines.push_back(!results.finished            ? "No advice: the run did not finish."
                  : results.has_failed(*rival) ? format("No advice: '{}' failed.", *rival)
                                               : advice(!faster.empty(), !slower.empty()));
  return lines;
}

}  // namespace

std::vector<std::string> conclusions(const Results& results) {
  std::vector<std::string> lines;
  if (results.data == "random")
    lines.emplace_back("The data was random, so Weft could not compress it.");
  if (results.data == "bf16")
    lines.emplace_back("The data was like bf16 gradients, which Weft can compress.");
  if (!results.check.passed) lines.emplace_back("weft check did not pass: run it to see why.");
  if (results.hosts > 0 && !results.candidate.empty()) {
    std::ranges::move(verdict(results), std::back_inserter(lines));
  }
  return lines;
}

}  // namespace weft::bench
