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

// The wall time at which it last launched an operation, or saw a kernel start or end. It is zero
// for a process that has no open communicator, or has not used one yet.
inline Time last_active(const Report& report) {
  Time last{};
  bool used = false;
  for (const CommunicatorReport& it : report.communicators) {
    last = std::max(last, it.last_active);
    used |= !it.closed && it.launched > 0;
  }
  return used ? last : Time{};
}

// Without the GPU's times any operation may be, and with them a last one whose end came early.
inline bool may_have_pending_operation(const Report& report) {
  return std::ranges::any_of(report.communicators, [](const CommunicatorReport& it) {
    return (!it.timed && it.launched > 0) ||
           (!it.operations.empty() && it.operations.back().ends_early) ||
           std::ranges::any_of(it.operations, &RecordedOperation::is_pending);
  });
}

// For the earlier of a dump's two reports, of which only the counters are read.
inline void keep_only_counters(Report& report) {
  report.events.clear();
  for (CommunicatorReport& it : report.communicators) {
    it.operations.clear();
    it.novelties.clear();
    it.exchanges.clear();
  }
}

inline bool is_stuck(const Report& report) {
  return std::ranges::any_of(report.devices, &DeviceReport::stuck);
}

}  // namespace weft
