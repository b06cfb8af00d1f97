#include "transport/report.h"

namespace weft {

DeviceReport report_on(const Resources& resources, const Progress& progress) {
  DeviceReport report{resources.plan.name()};
  for (const Rail& rail : resources.rails) {
    uint64_t retries = 0;
    for (const auto& lane : rail.lanes()) retries += lane->retries();
    const Counters& counters = rail.counters;
    report.rails.push_back({rail.nic().name, rail.nic().provider, counters.bytes_sent,
                            counters.bytes_received, retries, counters.errors, counters.failovers});
  }
  for (const auto& [token, session] : progress.sessions()) {
    const auto wait = session->watch().wait();
    if (!wait || session->failed()) continue;
    report.peers.push_back({.who = {session->host(), session->pid()},
                            .phase = name_of(*wait),
                            .silence = session->watch().silence(resources.clock.now())});
  }
  return report;
}

}  // namespace weft
