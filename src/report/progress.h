// Whether a process is getting on, as its report shows it.
#pragma once

#include <algorithm>

#include "report/report.h"

namespace weft {

// The messages that it has finished, in both directions.
inline uint64_t messages_of(const Report& report) {
  uint64_t count = 0;
  for (const DeviceReport& device : report.devices) {
    count += device.totals.sent_messages + device.totals.received_messages;
  }
  return count;
}

inline bool is_stuck(const Report& report) {
  return std::ranges::any_of(report.devices, &DeviceReport::stuck);
}

}  // namespace weft
