// Summaries of measurements.
#pragma once

#include <algorithm>
#include <cmath>
#include <vector>

namespace weft {

// The value that this fraction of `values`, of which there must be some, lies below.
inline double quantile(std::vector<double> values, double fraction) {
  std::ranges::sort(values);
  const double place = fraction * static_cast<double>(std::ssize(values) - 1);
  const auto below = static_cast<ptrdiff_t>(place);
  const auto above = static_cast<ptrdiff_t>(std::ceil(place));
  return std::lerp(values.at(below), values.at(above), place - std::floor(place));
}

inline double median(std::vector<double> values) { return quantile(std::move(values), 0.5); }

}  // namespace weft
