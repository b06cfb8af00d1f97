// How a run of bytes had best be compressed, judged from a sample of it.
#pragma once

#include "coding/planes.h"

namespace weft {

// `fast` packs each plane into fewer bits. `dense` entropy-codes it, which takes five times as
// long.
enum class Effort : uint8_t { none, fast, dense };

struct Plan {
  struct Plane {
    // The bits that a byte is expected to take with each effort. With 8, it is left as it is.
    std::array<float, 3> bits{8, 8, 8};
    Window window{};  // for `fast`
  };

  // Of the bytes, the part that is expected to be left.
  double share(Effort effort) const;

  size_t width = 1;  // of an element
  std::array<Plane, widest_element> planes;
};

// It takes a few microseconds, however many the bytes are.
Plan make_plan(std::span<const std::byte> bytes);

}  // namespace weft
