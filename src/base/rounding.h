// Whole numbers, rounded up.
#pragma once

#include <cstddef>

namespace weft {

constexpr size_t divide_up(size_t value, size_t divisor) { return (value + divisor - 1) / divisor; }

constexpr size_t round_up(size_t value, size_t unit) { return divide_up(value, unit) * unit; }

}  // namespace weft
