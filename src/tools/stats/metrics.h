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
  // Summed over a device's peers: three waits, two counts of messages, and their histogram.
  using Sums = std::array<double, 6 + Histogram::buckets>;

  // A counter may not fall when a peer goes, so each peer's growth is added to a total that stays.
  struct Totals {
    Sums sums{};
    std::map<std::pair<std::string, uint32_t>, Sums> of_peers;
  };

  const Sums& update(int pid, const std::string& device, const Report& report);

  size_t most_peers_;
  Time least_silence_;
  Jobs jobs_;
  std::map<std::pair<int, std::string>, Totals> totals_;  // by process and device
};

}  // namespace weft
