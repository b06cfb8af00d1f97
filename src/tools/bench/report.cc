#include "tools/bench/report.h"

#include <algorithm>

#include "base/statistics.h"
#include "tools/json.h"
#include "tools/output.h"
#include "tools/traffic.h"

namespace weft {
namespace {

// Half the distance between the extremes, as a share of the median.
double spread(const std::vector<double>& runs) {
  return median(runs) == 0 ? 0 : (quantile(runs, 1) - quantile(runs, 0)) / 2 / median(runs);
}

std::string value_text(double value, const std::string& unit) {
  return unit.empty() ? format("{:.4g}", value) : si_text(value, unit);
}

Json wire_json(const WireCheck& wire) {
  Json json = Json::object();
  WireCheck::for_each_field(wire,
                            [&](const char* name, const auto& value) { json.set(name, value); });
  return json;
}

}  // namespace

std::optional<double> BenchReport::Series::ratio(size_t plugin) const {
  if (runs[0].empty() || runs[plugin].empty() || median(runs[0]) == 0) return std::nullopt;
  return median(runs[plugin]) / median(runs[0]);
}

void BenchReport::add(size_t plugin, const Figure& figure) {
  auto found = std::find_if(series_.begin(), series_.end(),
                            [&](const Series& series) { return series.name == figure.name; });
  if (found == series_.end()) found = series_.insert(found, {figure.name, figure.unit});
  found->runs.resize(plugins_.size());
  found->runs[plugin].push_back(figure.value);
}

void BenchReport::print_plain() const {
  if (series_.empty()) return;
  if (wire_) print_text(wire_->lines());
  print("Messages hold {} data", name_of(contents_));
  std::vector<Row> rows = {{""}};
  for (size_t plugin = 0; plugin < plugins_.size(); ++plugin) {
    print("#{} is {}", plugin + 1, printable(plugins_[plugin]));
    rows[0].insert(rows[0].end(), {format("#{} MEDIAN", plugin + 1), "SPREAD"});
    if (plugin > 0) rows[0].push_back(format("#{}/#1", plugin + 1));
  }
  for (const Series& series : series_) {
    Row& row = rows.emplace_back(Row{series.name});
    for (size_t plugin = 0; plugin < plugins_.size(); ++plugin) {
      const std::vector<double>& runs = series.runs[plugin];
      row.push_back(runs.empty() ? "failed" : value_text(median(runs), series.unit));
      row.push_back(runs.size() < 2 ? "-" : format("{:.0f}%", 100 * spread(runs)));
      const auto ratio = series.ratio(plugin);
      if (plugin > 0) row.push_back(ratio ? format("{:.2f}", *ratio) : "-");
    }
  }
  print_table(rows, "<>");
}

void BenchReport::print_json() const {
  const auto series_json = [&](const Series& series) {
    Json results = Json::array();
    for (size_t plugin = 0; plugin < plugins_.size(); ++plugin) {
      const std::vector<double>& runs = series.runs[plugin];
      const auto ratio = series.ratio(plugin);
      results.push_back(runs.empty()
                            ? Json()
                            : Json::object({{"median", median(runs)},
                                            {"spread", spread(runs)},
                                            {"ratio", ratio ? Json(*ratio) : Json()},
                                            {"runs", Json::array(runs, std::identity())}}));
    }
    return Json::object({{"name", series.name}, {"unit", series.unit}, {"results", results}});
  };
  print("{}", Json::object({{"plugins", Json::array(plugins_, std::identity())},
                            {"data", std::string(name_of(contents_))},
                            {"wire", wire_ ? wire_json(*wire_) : Json()},
                            {"figures", Json::array(series_, series_json)}})
                  .text());
}

}  // namespace weft
