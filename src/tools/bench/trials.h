// What `weft bench` measures. Each trial runs in processes of its own, with a freshly loaded
// plugin.
#pragma once

#include "tools/loaded_plugin.h"
#include "tools/team/team.h"
#include "tools/tensors.h"

namespace weft {

struct Figure {
  std::string name;
  std::string unit;  // "s", "B", "B/s", "msg/s" or none
  double value = 0;
};

// What one process of a trial has at hand. Every process of the team returns the same figures.
struct Bench {
  Team& team;
  LoadedPlugin& plugin;
  int device;
  SteadyClock::duration duration;  // of one timed run
  SteadyClock::duration warm_up;   // before a stream is timed
  SteadyClock::duration patience;
  Contents contents;  // of the messages that are timed

  // For two processes.
  std::vector<Figure> latency(const std::vector<size_t>& sizes) const;
  std::vector<Figure> bandwidth(const std::vector<size_t>& sizes) const;
  // Puts, gets and signals, each also as a ratio to messages that are timed in the same run.
  std::vector<Figure> one_sided(const std::vector<size_t>& sizes) const;
  // What each further pair of connections to one peer costs a process.
  std::vector<Figure> connections(size_t pairs) const;

  // For any number: each connects to every other, and sends it a message.
  std::vector<Figure> all_to_all() const;
};

}  // namespace weft
