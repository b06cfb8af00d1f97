// What plain TCP gets from an emulated wire. A relay that is short of CPU gives less than was
// asked.
#pragma once

#include "tools/wire/wire.h"

namespace weft {

struct WireCheck {
  double round_trip = 0;     // in seconds: the median for one byte, on an idle wire
  double megabits = 0;       // of the slowest host, while each sends to the next over many flows
  double flow_megabits = 0;  // of one flow alone; 0 where flows have no limit

  // "9.98 Gbit/s, round trip 1.02 ms". It says so if the wire falls well short of `shape`.
  std::string text(const WireShape& shape) const;
};

// Makes a wire of its own, so that no other is left with queues or with what TCP has learnt. It
// takes about 0.2 s and 40 round trips, and longer on a slow wire.
WireCheck check_wire(size_t hosts, const WireShape& shape, const WireCpus& cpus = {});

}  // namespace weft
