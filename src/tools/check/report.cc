#include "tools/check/report.h"

#include <algorithm>

#include "base/settings_table.h"
#include "base/statistics.h"
#include "tools/json.h"
#include "tools/output.h"
#include "tools/traffic.h"

namespace weft {
namespace {

constexpr size_t widest_matrix = 16;
constexpr size_t most_listed = 20;

const char* verdict_text(Verdict verdict) {
  return verdict == Verdict::ok ? "ok" : verdict == Verdict::slow ? "slow" : "dead";
}

std::string gigabits(double bytes_per_second) { return format("{:.2f}", bytes_per_second * 8e-9); }

std::string cell(const Reading& reading) {
  if (reading.verdict == Verdict::dead) return "DEAD";
  return (reading.verdict == Verdict::slow ? "SLOW " : "") + gigabits(reading.bytes_per_second);
}

std::string rank_text(const Findings& findings, size_t rank) {
  const CheckedRank& it = findings.ranks[rank];
  return it.present ? format("rank {} ({})", rank, it.host) : format("rank {}", rank);
}

std::string nic_name(const Findings& findings, size_t rank, size_t rail) {
  const CheckedNic* nic = findings.ranks[rank].nic(rail);
  return nic != nullptr ? nic->name : findings.rails[rail];
}

// Every link from one rank's NIC to another rank.
std::string matrix_cell(const Findings& findings, size_t rail, size_t from, size_t to) {
  std::string text;
  for (size_t to_rail = 0; to_rail < findings.rails.size(); ++to_rail) {
    const auto found = findings.readings.find({rail, from, to, to_rail});
    if (found == findings.readings.end()) continue;
    text += (text.empty() ? "" : ", ") + cell(found->second);
    if (to_rail != rail) text += format(" ({})", nic_name(findings, to, to_rail));
  }
  return text.empty() ? "-" : text;
}

void print_matrix(const Findings& findings, size_t rail) {
  const auto is_on_rail = [&](const auto& link) { return link.first.rail == rail; };
  if (std::ranges::none_of(findings.readings, is_on_rail)) return;
  std::vector<Row> rows = {{format("{}, Gbit/s", findings.rails[rail])}};
  for (size_t from = 0; from < findings.ranks.size(); ++from) {
    rows[0].push_back(format("to {}", from));
    Row& row = rows.emplace_back(Row{"from " + rank_text(findings, from)});
    for (size_t to = 0; to < findings.ranks.size(); ++to) {
      row.push_back(matrix_cell(findings, rail, from, to));
    }
  }
  print_table(rows, "<>");
  print("");
}

// Too many ranks for a square: each NIC's median link, and how many of its links are marked.
void print_digest(const Findings& findings) {
  struct Digest {
    std::vector<double> speeds;
    size_t marked = 0;
  };
  std::map<RankRail, Digest> digests;
  for (const auto& [route, reading] : findings.readings) {
    for (const Route end : {route, route.reversed()}) {
      Digest& digest = digests[{end.from, end.rail}];
      digest.speeds.push_back(reading.bytes_per_second);
      if (reading.verdict != Verdict::ok) ++digest.marked;
    }
  }
  std::vector<Row> rows = {{"Median Gbit/s"}};
  rows[0].insert(rows[0].end(), findings.rails.begin(), findings.rails.end());
  for (size_t rank = 0; rank < findings.ranks.size(); ++rank) {
    Row& row = rows.emplace_back(Row{rank_text(findings, rank)});
    for (size_t rail = 0; rail < findings.rails.size(); ++rail) {
      const auto& [speeds, marked] = digests[{rank, rail}];
      const std::string mark = marked == 0 ? "" : format("({} of {} BAD) ", marked, speeds.size());
      row.push_back(speeds.empty() ? "-" : mark + gigabits(median(speeds)));
    }
  }
  print_table(rows, "<>");
  print("");
}

// An error is the same in both directions.
void print_dead_links(const Findings& findings) {
  size_t count = 0;
  for (const auto& [route, reading] : findings.readings) {
    if (reading.error.empty() || route.from > route.to || ++count > most_listed) continue;
    const std::string nics = route.crosses()
                                 ? format("{} to {}", nic_name(findings, route.from, route.rail),
                                          nic_name(findings, route.to, route.to_rail))
                                 : findings.rails[route.rail];
    print("Dead: {} between ranks {} and {}: {}", nics, route.from, route.to, reading.error);
  }
  if (count > most_listed) print("Dead: {} more; --json has all", count - most_listed);
}

void print_unused(const Findings& findings) {
  size_t count = 0;
  for (const auto& [rank, rail] : findings.unused) {
    if (++count > most_listed) break;
    print("Unused: {} on {} reaches no peer", nic_name(findings, rank, rail),
          rank_text(findings, rank));
  }
  if (count > most_listed)
    print("Unused: {} more; --json has all", findings.unused.size() - most_listed);
}

// Ranks that differ in encryption cannot connect, so ours holds for every link that works. No NCCL
// is loaded here, so `auto` is off.
void print_packing() {
  const Settings settings = survey_settings().settings;
  const bool encrypted = settings.asks_for_encryption();
  const Choice compress = settings.compression(encrypted);
  print("Encryption is {}{}. Compression is {}, and these speeds are of random bytes",
        encrypted ? "on" : "off", settings.key_file.empty() ? "" : ", with a key file",
        compress == Choice::automatic ? "automatic"
        : compress == Choice::on      ? "on"
                                      : "off");
}

void print_conclusion(const Findings& findings) {
  print_packing();
  size_t failed_ranks = 0;
  for (size_t rank = 0; rank < findings.ranks.size(); ++rank) {
    if (findings.ranks[rank].error.empty()) continue;
    print("Failed: {}: {}", rank_text(findings, rank), findings.ranks[rank].error);
    ++failed_ranks;
  }
  const auto count = [&](Verdict verdict) {
    return std::count_if(findings.readings.begin(), findings.readings.end(),
                         [&](const auto& it) { return it.second.verdict == verdict; });
  };
  if (findings.all_well()) return print("OK: data verified on {} links", count(Verdict::ok));
  print("FAILED: {} links good, {} slow and {} dead; {} of {} ranks failed", count(Verdict::ok),
        count(Verdict::slow), count(Verdict::dead), failed_ranks, findings.ranks.size());
}

}  // namespace

void print_loopback_report(const Findings& findings) {
  std::vector<Row> rows = {{"NIC", "DATA", "LATENCY, 8 B", "BANDWIDTH, 512 KiB"}};
  for (const auto& [route, there] : findings.readings) {
    if (route.from != 0) continue;
    const Reading& back = findings.readings.at(route.reversed());
    const Reading& worse = there.bytes_per_second < back.bytes_per_second ? there : back;
    Row& row = rows.emplace_back(Row{findings.rails[route.rail], "DEAD"});
    if (worse.verdict == Verdict::dead) continue;
    row = {row[0], "verified", si_text(worse.latency, "s"),
           format("{} = {} Gbit/s", si_text(worse.bytes_per_second, "B/s"), cell(worse))};
  }
  if (rows.size() > 1) print_table(rows, "<<>");
  print_dead_links(findings);
  print_conclusion(findings);
}

void print_cluster_report(const Findings& findings) {
  if (findings.ranks.size() > widest_matrix) {
    print_digest(findings);
  } else {
    for (size_t rail = 0; rail < findings.rails.size(); ++rail) print_matrix(findings, rail);
  }
  print_unused(findings);
  print_dead_links(findings);
  for (const auto& [rank, rail] : findings.suspects()) {
    print("Suspect: {} on {}", nic_name(findings, rank, rail), rank_text(findings, rank));
  }
  print_conclusion(findings);
}

void print_json_report(const Findings& findings) {
  size_t number = 0;
  const auto rank_json = [&](const CheckedRank& rank) {
    return Json::object({{"rank", number++},
                         {"host", Json::text_or_null(rank.host)},
                         {"nics", Json::array(rank.nics, [](auto& nic) { return nic.name; })},
                         {"error", Json::text_or_null(rank.error)}});
  };
  const auto name_json = [](const CheckedNic* nic) { return nic ? Json(nic->name) : Json(); };
  const auto link_json = [&](const std::pair<const Route, Reading>& link) {
    const auto& [route, reading] = link;
    return Json::object({{"rail", findings.rails[route.rail]},
                         {"from", route.from},
                         {"to", route.to},
                         {"from_nic", name_json(findings.sending_nic(route))},
                         {"to_nic", name_json(findings.receiving_nic(route))},
                         {"verdict", verdict_text(reading.verdict)},
                         {"bytes_per_second", reading.bytes_per_second},
                         {"latency_seconds", reading.latency},
                         {"error", Json::text_or_null(reading.error)}});
  };
  const auto nic_json = [&](RankRail nic) {
    return Json::object({{"rank", nic.first}, {"nic", nic_name(findings, nic.first, nic.second)}});
  };
  print("{}", Json::object({{"ok", findings.all_well()},
                            {"encrypted", survey_settings().settings.asks_for_encryption()},
                            {"ranks", Json::array(findings.ranks, rank_json)},
                            {"links", Json::array(findings.readings, link_json)},
                            {"suspects", Json::array(findings.suspects(), nic_json)},
                            {"unused", Json::array(findings.unused, nic_json)}})
                  .text());
}

}  // namespace weft
