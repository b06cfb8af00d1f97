// What a comparison found, and the ways to show it.
#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "base/statistics.h"
#include "point.h"
#include "tools/wire/check.h"

namespace weft::bench {

// One contender at one point.
struct Row {
  Point point;
  std::string contender;
  std::string settings;         // those that were fastest, if it tried several
  std::vector<double> seconds;  // of one operation, in each round
  double cores = 0;             // for each rank

  double time() const { return median(seconds); }
  // From the fastest round to the slowest, as a share of the median.
  double spread() const;
  // Whether it is faster by more than chance would make it.
  bool beats(const Row& loser) const;
};

struct Entrant {
  std::string label;
  std::string transport;  // as NCCL reported it
  double idle_cores = 0;  // of the whole process, while others had their turn
  std::string paths;      // see nccl_log.h
};

// What `weft check` found, without the names of hosts and NICs.
struct LinkCheck {
  std::vector<std::string> findings;
  bool passed = true;
};

// How a contender's failure begins.
inline std::string failure_prefix(const std::string& label) { return label + " ("; }

struct Results {
  std::string command;
  std::string host;
  unsigned ranks = 0;
  unsigned cpus_per_rank = 0;
  std::optional<WireCheck> wire;  // without one, loopback
  std::vector<Entrant> contenders;
  std::vector<std::string> baselines;
  std::vector<std::string> failures;
  std::vector<Row> rows;

  // Results that an earlier release stored have none of these.
  unsigned hosts = 0;     // real ones; 0 on one machine
  std::string data;       // a name of Contents
  std::string candidate;  // the label of the Weft that is judged
  bool finished = true;
  std::map<std::string, std::string> platform;  // versions and hardware
  LinkCheck check;
  std::vector<std::string> names;  // of hosts and users, which a report leaves out

  bool has_failed(const std::string& label) const;
  // Like "16 ranks on 2 hosts".
  std::string shape() const;
  // Null if the contender has no figure at this point.
  const Row* find(Point point, const std::string& contender) const;
  // Bus bandwidth in GB/s.
  double bandwidth(const Row& row) const { return row.point.bus_bytes(ranks) / row.time() / 1e9; }
  // The bus bandwidth over the wire's rate, or 0 on loopback.
  double share_of_wire(const Row& row) const {
    return wire ? bandwidth(row) * 1e9 / bytes_per_second(wire->asked.megabits) : 0;
  }
  // How many times faster than a baseline the row is, or 0 if that has no figure at this point.
  double speedup(const Row& row, const std::string& baseline) const;
};

std::string table_heading(const Results& results);
std::string table_lines(const Results& results, Point point);
std::string whole_table(const Results& results);

// Which data ran. For real hosts also where Weft is faster and slower, and whether to switch.
std::vector<std::string> conclusions(const Results& results);

// From the output of `weft check --json`.
LinkCheck parse_link_check(const std::string& text);

std::string to_json(const Results& results);
Results read_json(const std::string& path);

// Text that stays text in SVG and HTML.
std::string escaped(std::string_view text);
std::string to_svg(const Results& results);
// One page that needs no other file.
std::string to_html(const Results& results);
// Without host names, addresses, user names and paths.
Results anonymized(Results results);

}  // namespace weft::bench
