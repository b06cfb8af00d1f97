// The rounds' times are the record. Medians and ratios are written too, for other programs to read.
#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/status.h"
#include "host/files.h"
#include "results.h"
#include "system.h"

namespace weft::bench {
namespace {

using Json = nlohmann::ordered_json;
// The ordered kind copies its members as it grows, which deep nesting turns into deep recursion.
using StoredJson = nlohmann::json;

constexpr size_t largest_file = 64 << 20;

Json row_json(const Results& results, const Row& row) {
  Json speedups = Json::object();
  for (const std::string& baseline : results.baselines) {
    if (const double speedup = results.speedup(row, baseline); speedup > 0) {
      speedups[baseline] = speedup;
    }
  }
  Json json = {{"op", op_name(row.point.op)}, {"bytes", row.point.bytes},
               {"contender", row.contender},  {"settings", row.settings},
               {"seconds", row.seconds},      {"median_seconds", row.time()},
               {"spread", row.spread()},      {"bus_gigabytes_per_second", results.bandwidth(row)},
               {"cores_per_rank", row.cores}, {"speedup_over", speedups}};
  if (results.wire) json["share_of_wire"] = results.share_of_wire(row);
  return json;
}

Row parse_row(const StoredJson& json) {
  Row row{{parse_op(json.at("op").get<std::string>()), json.at("bytes")},
          json.at("contender"),
          json.at("settings"),
          json.at("seconds"),
          json.at("cores_per_rank")};
  if (row.point.bytes == 0 || row.seconds.empty() || std::ranges::min(row.seconds) <= 0) {
    throw Error(Status::invalid_argument, "a row of {} lacks its size or times", row.contender);
  }
  return row;
}

WireCheck parse_wire(const StoredJson& json) {
  WireCheck wire;
  WireCheck::for_each_field(wire,
                            [&](const char* name, auto& value) { json.at(name).get_to(value); });
  if (wire.asked.megabits == 0) throw Error(Status::invalid_argument, "its wire has no rate");
  return wire;
}

// Calls `visit` with the name and the value of each field that stored results may lack.
template <class Self, class Visit>
void for_each_later_field(Self& results, Visit visit) {
  visit("hosts", results.hosts);
  visit("data", results.data);
  visit("candidate", results.candidate);
  visit("finished", results.finished);
  visit("platform", results.platform);
  visit("check_findings", results.check.findings);
  visit("check_passed", results.check.passed);
  visit("names", results.names);
}

Results parse_results(const StoredJson& json) {
  Results results{.command = json.at("command"),
                  .host = json.at("host"),
                  .ranks = json.at("ranks"),
                  .cpus_per_rank = json.at("cpus_per_rank"),
                  .baselines = json.at("baselines"),
                  .failures = json.at("failures")};
  if (results.ranks < 2) throw Error(Status::invalid_argument, "it has fewer than two ranks");
  if (json.contains("wire")) results.wire = parse_wire(json.at("wire"));
  for_each_later_field(results, [&](const char* name, auto& value) {
    if (json.contains(name)) json.at(name).get_to(value);
  });
  for (const StoredJson& entrant : json.at("contenders")) {
    results.contenders.push_back({entrant.at("label"), entrant.at("transport"),
                                  entrant.at("idle_cores"), entrant.value("paths", "")});
  }
  for (const StoredJson& row : json.at("rows")) results.rows.push_back(parse_row(row));
  return results;
}

// The links of one of `weft check`'s rails.
struct RailLinks {
  std::string name;
  std::map<std::string, size_t> verdicts;
  std::vector<double> gigabits;
  std::vector<double> microseconds;

  void add(const StoredJson& link) {
    ++verdicts[link.at("verdict")];
    if (link.at("verdict") == "dead") return;
    gigabits.push_back(link.at("bytes_per_second").get<double>() * 8e-9);
    microseconds.push_back(link.at("latency_seconds").get<double>() * 1e6);
  }

  std::string text() {
    std::string line = format("{} links good, {} slow and {} dead", verdicts["ok"],
                              verdicts["slow"], verdicts["dead"]);
    if (gigabits.empty()) return line;
    return format("{}; median {:.2f} Gbit/s, slowest {:.2f} Gbit/s, median latency {:.1f} us", line,
                  median(gigabits), std::ranges::min(gigabits), median(microseconds));
  }
};

}  // namespace

// A NIC's name may hold its hardware address, so rails go by their numbers.
LinkCheck parse_link_check(const std::string& text) {
  const StoredJson json = StoredJson::parse(text);
  LinkCheck check{.passed = json.at("ok")};
  std::vector<RailLinks> rails;
  for (const StoredJson& link : json.at("links")) {
    const std::string name = link.at("rail");
    const auto found = std::ranges::find(rails, name, &RailLinks::name);
    (found != rails.end() ? *found : rails.emplace_back(RailLinks{name})).add(link);
  }
  for (RailLinks& rail : rails) {
    check.findings.push_back(format("Rail {}: {}", check.findings.size(), rail.text()));
  }
  const auto has_failed = [](const StoredJson& rank) { return !rank.at("error").is_null(); };
  check.findings.push_back(
      format("{} of {} hosts failed; {} NICs are suspect, and {} reach no peer",
             std::count_if(json.at("ranks").begin(), json.at("ranks").end(), has_failed),
             json.at("ranks").size(), json.at("suspects").size(), json.at("unused").size()));
  return check;
}

std::string to_json(const Results& results) {
  Json json = {{"command", results.command},   {"host", results.host},
               {"ranks", results.ranks},       {"cpus_per_rank", results.cpus_per_rank},
               {"contenders", Json::array()},  {"baselines", results.baselines},
               {"failures", results.failures}, {"rows", Json::array()}};
  for_each_later_field(results, [&](const char* name, const auto& value) { json[name] = value; });
  if (results.wire) {
    WireCheck::for_each_field(
        *results.wire, [&](const char* name, const auto& value) { json["wire"][name] = value; });
  }
  for (const Entrant& entrant : results.contenders) {
    json["contenders"].push_back({{"label", entrant.label},
                                  {"transport", entrant.transport},
                                  {"idle_cores", entrant.idle_cores},
                                  {"paths", entrant.paths}});
  }
  for (const Row& row : results.rows) json["rows"].push_back(row_json(results, row));
  return json.dump(1, ' ', false, Json::error_handler_t::replace) + '\n';
}

Results read_json(const std::string& path) {
  try {
    return parse_results(StoredJson::parse(read_input(path, largest_file, Pipes::allow)));
  } catch (const std::exception& error) {
    throw Error(Status::invalid_argument, "{} holds no results: {}", path, error.what());
  }
}

}  // namespace weft::bench
