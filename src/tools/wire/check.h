// What plain TCP gets from an emulated wire. A relay that is short of CPU gives less than was
// asked.
#pragma once

#include "tools/wire/wire.h"

namespace weft {

struct WireCheck {
  WireShape asked;
  double round_trip_microseconds = 0;  // the median for one byte, on an idle wire
  double megabits = 0;       // of the slowest host, while each sends to the next over many flows
  double flow_megabits = 0;  // of one flow alone; 0 where flows have no limit

  // A line for what was asked, and one for what was found, which says if that is much slower.
  std::string lines() const;

  // Calls `visit` with each field's name in JSON and its value, which it may read or write.
  template <class Self, class Visit>
  static void for_each_field(Self& check, Visit visit) {
    visit("megabits_per_second", check.asked.megabits);
    auto microseconds = static_cast<int64_t>(check.asked.round_trip.count());
    visit("round_trip_microseconds", microseconds);
    if constexpr (!std::is_const_v<Self>) {
      check.asked.round_trip = std::chrono::microseconds(microseconds);
    }
    visit("flow_megabits_per_second", check.asked.flow_megabits);
    visit("congestion_control", check.asked.congestion_control);
    visit("tcp_megabits_per_second", check.megabits);
    visit("tcp_round_trip_microseconds", check.round_trip_microseconds);
    visit("tcp_flow_megabits_per_second", check.flow_megabits);
  }
};

// Makes a wire of its own, so that no other is left with queues or with what TCP has learnt. It
// takes about 0.2 s and 55 round trips, and longer on a slow wire.
WireCheck check_wire(size_t hosts, const WireShape& shape, const WireCpus& cpus = {});

}  // namespace weft
