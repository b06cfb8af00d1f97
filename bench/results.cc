#include "results.h"

#include <algorithm>

#include "base/settings_values.h"
#include "base/text.h"

namespace weft::bench {
namespace {

size_t label_width(const Results& results) {
  size_t width = std::string_view("contender").size();
  for (const Entrant& entrant : results.contenders) width = std::max(width, entrant.label.size());
  return width;
}

}  // namespace

double Row::spread() const {
  const auto [fastest, slowest] = std::ranges::minmax(seconds);
  return (slowest - fastest) / time();
}

// The medians must differ by enough. Noise only slows a round, so the winner's slowest quarter is
// excused, and its other rounds must beat all of the loser's. Of five rounds each, equals do that
// once in 42 tries.
bool Row::beats(const Row& loser) const {
  constexpr double least_difference = 1.05;
  std::vector<double> rounds = seconds;
  std::ranges::sort(rounds, std::greater());
  return loser.time() >= least_difference * time() &&
         rounds[rounds.size() / 4] < std::ranges::min(loser.seconds);
}

bool Results::has_failed(const std::string& label) const {
  return std::ranges::any_of(failures, [&](const std::string& failure) {
    return failure.starts_with(failure_prefix(label));
  });
}

std::string Results::shape() const {
  if (hosts > 0) return format("{} ranks on {} hosts", ranks, hosts);
  return format("{} ranks over {}", ranks, wire ? wire->asked.text() : "loopback");
}

const Row* Results::find(Point point, const std::string& contender) const {
  const auto found = std::ranges::find_if(
      rows, [&](const Row& row) { return row.point == point && row.contender == contender; });
  return found == rows.end() ? nullptr : &*found;
}

double Results::speedup(const Row& row, const std::string& baseline) const {
  const Row* other = find(row.point, baseline);
  return other != nullptr ? other->time() / row.time() : 0;
}

std::string table_heading(const Results& results) {
  std::string line = format("{:<23} {:<{}} {:>9} {:>6} {:>6} {:>5}", "", "contender",
                            label_width(results), "us", "GB/s", "spread", "cores");
  if (results.wire) line = format("{}{} {:>5}", results.wire->lines(), line, "wire");
  for (const std::string& baseline : results.baselines) line += format(" {:>9}", "x " + baseline);
  return line + '\n';
}

std::string table_lines(const Results& results, Point point) {
  std::string title = format("{:<14} {:>8}", op_name(point.op), size_text(point.bytes));
  std::string lines;
  for (const Row& row : results.rows) {
    if (row.point != point) continue;
    lines += format("{:<23} {:<{}} {:>9.1f} {:>6.2f} {:>5.0f}% {:>5.1f}", title, row.contender,
                    label_width(results), row.time() * 1e6, results.bandwidth(row),
                    row.spread() * 100, row.cores);
    if (results.wire) lines += format(" {:>4.0f}%", results.share_of_wire(row) * 100);
    for (const std::string& baseline : results.baselines) {
      const double speedup = results.speedup(row, baseline);
      lines += format(" {:>{}}", speedup > 0 ? format("{:.2f}", speedup) : "-",
                      std::max<size_t>(9, baseline.size() + 2));
    }
    lines += row.settings.empty() ? "\n" : format("  {}\n", row.settings);
    title.clear();
  }
  return lines;
}

std::string whole_table(const Results& results) {
  std::string table = table_heading(results);
  for (size_t i = 0; i < results.rows.size(); ++i) {
    const Point point = results.rows[i].point;
    if (i == 0 || point != results.rows[i - 1].point) table += table_lines(results, point);
  }
  return table;
}

}  // namespace weft::bench
