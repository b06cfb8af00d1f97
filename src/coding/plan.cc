#include "coding/plan.h"

#include <algorithm>
#include <cmath>
#include <functional>

namespace weft {
namespace {

// The sample is of runs that lie evenly apart, since the rows of a tensor differ in scale.
constexpr size_t runs = 64;
constexpr size_t run_size = 4 * widest_element;
constexpr int samples_per_position = runs * run_size / widest_element;

// A plane that would keep more bits is not worth the time.
constexpr float most_bits_left = 7.5;

using Counts = std::array<int16_t, 256>;  // by symbol
using Sample = std::array<Counts, widest_element>;

int dot(const Counts& one, const Counts& other) {
  int sum = 0;
  for (size_t symbol = 0; symbol < one.size(); ++symbol) sum += one[symbol] * other[symbol];
  return sum;
}

// Whether two samples of `count` bytes differ by no more than chance would make them.
bool are_alike(const Counts& one, const Counts& other, int count) {
  const int distance = dot(one, one) + dot(other, other) - 2 * dot(one, other);
  return distance < 2 * count + count * count / 32;
}

// An element is half as wide if its two halves look alike. Their counts are then added up.
size_t find_width(Sample& sample) {
  size_t width = widest_element;
  for (int count = samples_per_position; width > 1; width /= 2, count *= 2) {
    const size_t half = width / 2;
    for (size_t position = 0; position < half; ++position) {
      if (!are_alike(sample[position], sample[half + position], count)) return width;
    }
    for (size_t position = 0; position < half; ++position) {
      Counts& counts = sample[position];
      std::ranges::transform(counts, sample[half + position], counts.begin(), std::plus());
    }
  }
  return width;
}

Plan::Plane plan_plane(const Counts& counts, int count) {
  Plan::Plane plane;
  // Two random bytes are equal once in 256 times.
  if (dot(counts, counts) - count < count * count / 128) return plane;

  const auto part = [&](int some) { return static_cast<float>(some) / static_cast<float>(count); };
  std::array<int, 257> below{};
  std::array<uint8_t, 256> seen{};
  size_t kinds = 0;
  float entropy = 0;
  for (size_t symbol = 0; symbol < counts.size(); ++symbol) {
    below[symbol + 1] = below[symbol] + counts[symbol];
    if (counts[symbol] == 0) continue;
    seen[kinds++] = symbol;
    entropy -= part(counts[symbol]) * std::log2(part(counts[symbol]));
  }
  float packed = 8;
  for (uint8_t bits = 1; bits <= Window::most_bits && static_cast<float>(bits) < packed; ++bits) {
    for (const uint8_t base : std::span(seen).first(kinds)) {
      const int covered = below[std::min(base + (1 << bits) - 1, 256)] - below[base];
      const float cost = static_cast<float>(bits) + 8 * part(count - covered);
      if (cost >= packed) continue;
      packed = cost;
      plane.window = {bits, base};
    }
  }
  const auto if_worthwhile = [&](float bits) {
    return kinds == 1 ? 0 : bits < most_bits_left ? bits : 8;
  };
  plane.bits = {8, if_worthwhile(packed), if_worthwhile(entropy)};
  return plane;
}

}  // namespace

double Plan::share(Effort effort) const {
  double bits = 0;
  for (const Plane& plane : std::span(planes).first(width)) {
    bits += plane.bits.at(static_cast<size_t>(effort));
  }
  return bits / static_cast<double>(8 * width);
}

Plan make_plan(std::span<const std::byte> bytes) {
  Plan plan;
  if (bytes.size() < runs * run_size) return plan;
  Sample sample{};
  // With an odd number of runs in a stride, the sample does not keep to one column of a matrix.
  const size_t stride = ((bytes.size() / (runs * run_size) - 1) | 1) * run_size;
  const size_t last = (bytes.size() - run_size) / run_size * run_size;
  const auto start_of = [&](size_t run) { return &bytes[std::min(run * stride, last)]; };
  for (size_t run = 0; run < runs; ++run) __builtin_prefetch(start_of(run));
  for (size_t run = 0; run < runs; ++run) {
    const std::byte* start = start_of(run);
#pragma GCC unroll 8
    for (size_t at = 0; at < run_size; ++at) {
      ++sample[at % widest_element][symbol_of(std::to_integer<uint8_t>(start[at]))];
    }
  }
  plan.width = find_width(sample);
  const auto count = static_cast<int>(samples_per_position * widest_element / plan.width);
  for (size_t position = 0; position < plan.width; ++position) {
    plan.planes[position] = plan_plane(sample[position], count);
  }
  return plan;
}

}  // namespace weft
