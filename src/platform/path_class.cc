#include "platform/path_class.h"

#include <algorithm>
#include <array>
#include <bit>

#include "platform/nccl_values.h"

namespace weft {
namespace {

constexpr std::array<std::chrono::microseconds, 9> class_round_trips = {
    10us, 30us, 100us, 300us, 1ms, 3ms, 10ms, 30ms, 100ms};

// How many times longer the longer one is.
double times_apart(Time one, Time other) {
  return in_seconds(std::max(one, other)) / in_seconds(std::min(one, other));
}

}  // namespace

// Two classes meet where each is about 1.8 times away, so a class that is kept up to 2.5 times away
// overlaps its neighbours.
std::chrono::microseconds classify_round_trip(Time measured, std::chrono::microseconds last) {
  measured = std::clamp<Time>(measured, class_round_trips.front(), class_round_trips.back());
  const auto distance = [&](Time round_trip) { return times_apart(measured, round_trip); };
  if (std::ranges::count(class_round_trips, last) > 0 && distance(last) < 2.5) return last;
  return std::ranges::min(class_round_trips, {}, distance);
}

// A ring has half a buffer under way on each channel, and NCCL opens at least two channels.
size_t buffer_to_fill(const PathClass& path) {
  const size_t in_flight = path.megabits * path.round_trip.count() / 8;
  return std::clamp<size_t>(std::bit_ceil(in_flight), usual_nccl_buffer, 4 * usual_nccl_buffer);
}

}  // namespace weft
