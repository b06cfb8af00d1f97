// The host's processes in Prometheus's text format. docs/monitoring.md lists the metrics.
#pragma once

#include "tools/stats/jobs.h"

namespace weft {

class Metrics {
 public:
  // Of a process's awaited peers, it names the `most_peers` that have been silent longest, and none
  // that has been silent for less than `least_silence`. No other series is for one peer.
  Metrics(size_t most_peers, Time least_silence)
      : most_peers_(most_peers), least_silence_(least_silence) {}

  // Asks the processes anew.
  std::string scrape();

 private:
  size_t most_peers_;
  Time least_silence_;
  Jobs jobs_;
};

}  // namespace weft
