// A row of two charts for each operation: time for small sizes and bandwidth for large ones, as
// groups of bars whose whiskers span the rounds.
#include <algorithm>
#include <array>
#include <cmath>
#include <set>

#include "base/settings_values.h"
#include "base/text.h"
#include "results.h"

namespace weft::bench {
namespace {

constexpr double page_width = 960;
constexpr double margin = 50;
constexpr double line_height = 18;
constexpr double chart_height = 200;
constexpr double chart_pitch = 270;
constexpr size_t smallest_bulk = 1 << 20;

// Okabe and Ito's colours, which colour-blind readers can tell apart.
constexpr std::array colours = {"#0072b2", "#999999", "#e69f00", "#009e73",
                                "#cc79a7", "#56b4e9", "#d55e00", "#f0e442"};

// 1, 2 or 5 times a power of ten, such that five steps reach `top`.
double tick_step(double top) {
  const double power = std::pow(10, std::floor(std::log10(top / 5)));
  for (const double factor : {1, 2, 5}) {
    if (factor * power * 5 >= top) return factor * power;
  }
  return 10 * power;
}

class Plot {
 public:
  explicit Plot(const Results& results) : results_(results) {}

  std::string draw() {
    draw_legend();
    for (size_t op = 0; op < op_names.size(); ++op) draw_operation(static_cast<Op>(op));
    return format(
        "<svg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 {0} {1}' width='{0}' height='{1}' "
        "font-family='sans-serif' font-size='12'>\n"
        "<rect width='100%' height='100%' fill='white'/>\n{2}</svg>\n",
        page_width, y_, body_);
  }

 private:
  struct Chart {
    Op op;
    bool bulk;  // shows bandwidth, not time
    std::set<size_t> sizes;
    double top = 0;  // the value at its upper edge
    double left = 0;
    double width = 0;
  };

  void draw_legend() {
    y_ += 1.5 * line_height;
    const unsigned cpus = results_.cpus_per_rank;
    text(margin, y_, "start",
         format("{}{}{}. {}", results_.shape(), cpus > 0 ? format(", {} CPUs each", cpus) : "",
                results_.data.empty() ? "" : format(", {} data", results_.data), results_.host));
    for (size_t i = 0; i < results_.contenders.size(); ++i) {
      const Entrant& entrant = results_.contenders[i];
      y_ += line_height;
      bar(margin, y_ - 11, 12, 12, i);
      text(margin + 18, y_, "start", format("{}: {}", entrant.label, entrant.transport));
    }
    y_ += line_height;
  }

  void draw_operation(Op op) {
    std::array<Chart, 2> charts = {{{op, false}, {op, true}}};
    for (const Row& row : results_.rows) {
      if (row.point.op != op) continue;
      Chart& chart = charts[row.point.bytes >= smallest_bulk];
      chart.sizes.insert(row.point.bytes);
      for (const double seconds : row.seconds) {
        chart.top = std::max(chart.top, value(chart, row, seconds));
      }
    }
    if (charts[0].sizes.empty() && charts[1].sizes.empty()) return;
    const bool both = !charts[0].sizes.empty() && !charts[1].sizes.empty();
    for (Chart& chart : charts) {
      if (chart.sizes.empty()) continue;
      chart.width = both ? (page_width - 3 * margin) / 2 : page_width - 2 * margin;
      chart.left = both && chart.bulk ? 2 * margin + chart.width : margin;
      draw_axis(chart);
      draw_groups(chart);
    }
    y_ += chart_pitch;
  }

  void draw_axis(Chart& chart) {
    text(chart.left, y_ + line_height, "start",
         format("{}: {}", op_name(chart.op),
                chart.bulk ? "bus bandwidth in GB/s, higher is better"
                           : "time in microseconds, lower is better"));
    const double step = tick_step(chart.top);
    const int ticks = static_cast<int>(std::ceil(chart.top / step));
    chart.top = ticks * step;
    for (int tick = 0; tick <= ticks; ++tick) {
      const double y = level(chart, tick * step);
      line(chart.left, y, chart.left + chart.width, y, "#dddddd");
      text(chart.left - 6, y + 4, "end", format("{:g}", tick * step));
    }
  }

  void draw_groups(const Chart& chart) {
    const double group_width = chart.width / static_cast<double>(chart.sizes.size());
    const double bar_width = 0.8 * group_width / static_cast<double>(results_.contenders.size());
    double left = chart.left;
    for (const size_t size : chart.sizes) {
      text(left + group_width / 2, level(chart, 0) + line_height, "middle", size_text(size));
      double x = left + 0.1 * group_width;
      for (size_t i = 0; i < results_.contenders.size(); ++i, x += bar_width) {
        if (const Row* row = results_.find({chart.op, size}, results_.contenders[i].label)) {
          draw_row(chart, *row, x, bar_width - 1, i);
        }
      }
      left += group_width;
    }
  }

  void draw_row(const Chart& chart, const Row& row, double x, double width, size_t contender) {
    const auto level_of = [&](double seconds) { return level(chart, value(chart, row, seconds)); };
    const auto [fastest, slowest] = std::ranges::minmax(row.seconds);
    bar(x, level_of(row.time()), width, level(chart, 0) - level_of(row.time()), contender);
    line(x + width / 2, level_of(fastest), x + width / 2, level_of(slowest), "black");
  }

  double value(const Chart& chart, const Row& row, double seconds) const {
    return chart.bulk ? row.point.bus_bytes(results_.ranks) / seconds / 1e9 : seconds * 1e6;
  }

  double level(const Chart& chart, double value) const {
    return y_ + 2 * line_height + chart_height * (1 - value / chart.top);
  }

  void text(double x, double y, const char* anchor, std::string_view words) {
    body_ += format("<text x='{:.1f}' y='{:.1f}' text-anchor='{}'>{}</text>\n", x, y, anchor,
                    escaped(words));
  }

  void line(double x1, double y1, double x2, double y2, const char* colour) {
    body_ +=
        format("<path d='M{:.1f} {:.1f}L{:.1f} {:.1f}' stroke='{}'/>\n", x1, y1, x2, y2, colour);
  }

  void bar(double x, double y, double width, double height, size_t contender) {
    body_ += format("<rect x='{:.1f}' y='{:.1f}' width='{:.1f}' height='{:.1f}' fill='{}'/>\n", x,
                    y, width, height, colours[contender % colours.size()]);
  }

  const Results& results_;
  std::string body_;
  double y_ = 0;  // how far down the page is filled
};

}  // namespace

std::string escaped(std::string_view text) {
  std::string result;
  for (const char c : printable(text)) {
    result += c == '&' ? "&amp;" : c == '<' ? "&lt;" : c == '>' ? "&gt;" : std::string(1, c);
  }
  return result;
}

std::string to_svg(const Results& results) { return Plot(results).draw(); }

}  // namespace weft::bench
