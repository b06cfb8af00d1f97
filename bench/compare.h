// Measures contenders side by side.
#pragma once

#include <chrono>
#include <string>
#include <vector>

#include "meter.h"
#include "results.h"
#include "tools/launcher.h"

namespace weft::bench {

// The files that show the results. An empty name asks for none.
struct Outputs {
  std::string json;
  std::string svg;
  std::string report;
  std::string profile;    // written only by the trials that tune NCCL
  bool identify = false;  // the report keeps names, addresses and paths

  // All but the profile.
  std::vector<std::string> files() const;
  // Makes the files, or none of them if a name is taken or cannot be written.
  void claim() const;
  void write(const Results& results) const;
};

struct CompareOptions {
  using Time = std::chrono::microseconds;

  std::vector<std::string> contenders;  // the default depends on where the ranks are
  std::vector<std::string> baselines;   // by default those of NCCL and the site that take part
  std::vector<std::string> ops;         // by default all but dispatch
  std::vector<std::string> methods;     // that tuning tries; by default all
  std::vector<size_t> sizes = {8, 64 << 10, 1 << 20, 16 << 20, 256 << 20};
  size_t rounds = 5;
  Time duration = std::chrono::milliseconds(100);  // of one contender's turn
  Time point_time{};  // for each set-up, after which no round begins; 0: the default
  Time timeout = std::chrono::seconds(20);
  Time start_timeout = std::chrono::seconds(120);
  MeterOptions meter;
  MeetingOptions meeting;
  Outputs outputs;
  std::string command;
  std::string logs;
  bool is_trial = false;  // of a tuning, which neither checks links nor judges Weft
};

// Prints the table and writes the files point by point, so that an interrupted run leaves what it
// had. Returns false if a contender or a host failed; the others are measured all the same.
bool compare(CompareOptions options);

}  // namespace weft::bench
