// Measures contenders side by side.
#pragma once

#include <string>
#include <vector>

#include "meter.h"
#include "results.h"

namespace weft::bench {

struct CompareOptions {
  std::vector<std::string> contenders = {"weft", "socket", "socket-best", "limit"};
  std::vector<std::string> baselines;  // by default socket and socket-best, if they take part
  std::vector<std::string> ops = {op_names.begin(), op_names.end() - 1};  // all but dispatch
  std::vector<size_t> sizes = {8, 64 << 10, 1 << 20, 16 << 20, 256 << 20};
  unsigned rounds = 5;
  double duration = 0.1;  // of one contender's turn, in seconds
  double point_time = 0;  // for each meter, after which no round begins; 0: no limit
  double timeout = 20;
  double start_timeout = 120;
  MeterOptions meter;
  std::string command;
  std::string json;
  std::string svg;
  std::string logs;
};

// Prints the table and writes the files point by point, so that an interrupted run leaves what it
// had. Returns false if a contender failed; the others are measured all the same.
bool compare(CompareOptions options);

}  // namespace weft::bench
