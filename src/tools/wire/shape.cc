#include "tools/wire/shape.h"

#include "base/clock.h"
#include "base/settings_values.h"
#include "base/status.h"

namespace weft {
namespace {

constexpr size_t most_megabits = 1'000'000;
constexpr std::chrono::microseconds longest_round_trip = 1s;

}  // namespace

std::string WireShape::text() const {
  return format("{}, round trip {}{}, {}", speed_text(megabits), time_text(round_trip),
                flow_megabits > 0 ? format(", {} for each flow", speed_text(flow_megabits)) : "",
                printable(congestion_control));
}

size_t read_wire_rate(std::string_view option, std::string_view text) {
  const auto megabits = parse_speed(text);
  if (megabits && !parse_count(text) && *megabits >= 1 && *megabits <= most_megabits) {
    return *megabits;
  }
  throw Error(Status::invalid_argument,
              "{} takes a speed from {} to {} with its unit, such as 10Gbit/s, not '{}'", option,
              speed_text(1), speed_text(most_megabits), printable(text));
}

std::chrono::microseconds read_round_trip(std::string_view option, std::string_view text) {
  const auto time = parse_time(text, 1s);
  const bool has_unit = time == parse_time(text, 1us);
  if (time && has_unit && *time <= longest_round_trip) return *time;
  throw Error(Status::invalid_argument,
              "{} takes a time up to {} with its unit, such as 100us or 10ms, not '{}'", option,
              time_text(longest_round_trip), printable(text));
}

}  // namespace weft
