#include "transport/report.h"

#include "base/text.h"

namespace weft {

std::string report_on(const Resources& resources, const Progress& progress) {
  const std::string name = printable(resources.plan.name());
  std::string text;
  for (const Rail& rail : resources.rails) {
    uint64_t retries = 0;
    for (const auto& lane : rail.lanes()) retries += lane->retries();
    const Counters& counters = rail.counters;
    text += format("rail\t{}\t{}\t{}\t{}\t{}\t{}\t{}\t{}\n", name, printable(rail.nic().name),
                   rail.nic().provider, counters.bytes_sent, counters.bytes_received, retries,
                   counters.errors, counters.failovers);
  }
  for (const auto& [token, session] : progress.sessions()) {
    const auto wait = session->watch().wait();
    if (!wait || session->failed()) continue;
    text += format("await\t{}\t{}\t{}\t{}\t{}\n", name, session->host(), session->pid(),
                   name_of(*wait), session->watch().silence(resources.clock.now()) / 1ms);
  }
  return text;
}

std::string report_stuck(const DevicePlan& plan) {
  return format("stuck\t{}\n", printable(plan.name()));
}

}  // namespace weft
