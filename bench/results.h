// What a comparison found, and the three ways to show it.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "point.h"
#include "tools/wire/check.h"

namespace weft::bench {

double median(std::vector<double> values);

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
};

struct Entrant {
  std::string label;
  std::string transport;  // as NCCL reported it
  double idle_cores = 0;  // of the whole process, while others had their turn
};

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

std::string to_json(const Results& results);
Results read_json(const std::string& path);

std::string to_svg(const Results& results);

}  // namespace weft::bench
