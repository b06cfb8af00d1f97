#include "tools/wire/shape.h"

#include "base/clock.h"
#include "base/settings_values.h"
#include "base/status.h"

namespace weft {
namespace {

constexpr size_t most_megabits = 1'000'000;
constexpr std::chrono::microseconds longest_round_trip = 1s;

// A number needs its unit, since a rate of 10 and a round trip of 10 could each mean several
// things.
size_t read_rate(std::string_view option, std::string_view text) {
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

}  // namespace

std::string WireShape::text() const {
  return format("{}, round trip {}{}, {}", speed_text(megabits), time_text(round_trip),
                flow_megabits > 0 ? format(", {} for each flow", speed_text(flow_megabits)) : "",
                printable(congestion_control));
}

const WireOption rate_option = {
    "--rate", "SPEED", "Measure on an emulated wire with this rate for each host [10 Gbit/s]",
    [](auto name, auto text, WireShape& shape) { shape.megabits = read_rate(name, text); }};

const WireOption round_trip_option = {
    "--round-trip", "TIME", "Measure on an emulated wire with this round-trip time [100 us]",
    [](auto name, auto text, WireShape& shape) { shape.round_trip = read_round_trip(name, text); }};

const WireOption flow_rate_option = {
    "--flow-rate", "SPEED", "Measure on an emulated wire that limits each flow to this rate",
    [](auto name, auto text, WireShape& shape) { shape.flow_megabits = read_rate(name, text); }};

const WireOption congestion_option = {
    "--congestion", "NAME", "Measure on an emulated wire with this congestion control [cubic]",
    [](auto, auto text, WireShape& shape) {
      shape.congestion_control = lower_case(trimmed(text));
    }};

}  // namespace weft
