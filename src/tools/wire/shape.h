// What an emulated wire is like, and how people type that.
#pragma once

#include <chrono>
#include <cstddef>
#include <string>
#include <string_view>

namespace weft {

struct WireShape {
  size_t megabits = 10'000;  // that each host can send in a second
  std::chrono::microseconds round_trip{100};
  size_t flow_megabits = 0;  // that one direction of one connection can carry; 0 is no limit
  std::string congestion_control = "cubic";

  // "10 Gbit/s, round trip 1 ms, 2 Gbit/s for each flow, cubic"
  std::string text() const;
};

constexpr double bytes_per_second(size_t megabits) {
  return static_cast<double>(megabits) * 1e6 / 8;
}

// These throw an Error that names `option`. A number needs its unit, since a rate of 10 and a round
// trip of 10 could each mean several things.
size_t read_wire_rate(std::string_view option, std::string_view text);
std::chrono::microseconds read_round_trip(std::string_view option, std::string_view text);

}  // namespace weft
