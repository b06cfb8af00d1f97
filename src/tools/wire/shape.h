// What an emulated wire is like, and how people type that.
#pragma once

#include <chrono>
#include <cstddef>
#include <optional>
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

// An option of the command line. Giving any of them asks for a wire.
struct WireOption {
  const char* name;
  const char* value;  // what the help calls it
  const char* help;
  void (*read)(const char* name, std::string_view text, WireShape& shape);

  // Throws an Error that says what the option takes.
  void set(std::optional<WireShape>& wire, std::string_view text) const {
    read(name, text, wire ? *wire : wire.emplace());
  }
};

extern const WireOption rate_option, round_trip_option, flow_rate_option, congestion_option;

}  // namespace weft
