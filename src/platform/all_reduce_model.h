// How long each of NCCL's ways to all-reduce takes on a path of a given class.
//
// Ranks that choose differently hang. So the model is a pure function of values that are equal on
// all ranks, and it counts in whole numbers, which every kind of CPU rounds alike.
#pragma once

#include <optional>
#include <span>

#include "base/clock.h"
#include "base/settings.h"
#include "weft/abi/tuner.h"

namespace weft {

// The groups in which CollNet reduces. One group takes one trip, and several take two.
size_t collnet_groups(size_t hosts);

// NCCL pads what it hands to CollNet to whole chunks. This is its smallest chunk, and the smallest
// that a tuner can ask for.
inline constexpr size_t usual_collnet_chunk = 32 << 10;
inline constexpr size_t least_collnet_chunk = 512;

struct Method {
  abi::Algorithm algorithm;
  abi::Protocol protocol;

  bool uses_collnet() const;
  bool operator==(const Method&) const = default;
};

// A method that NCCL can use for one operation, and its own estimate in microseconds.
struct Offered {
  Method method;
  float cost;
};

struct AllReduceModel {
  PathClass path;
  size_t ranks;
  size_t hosts;   // two or more, with equal numbers of ranks
  size_t buffer;  // NCCL_BUFFSIZE
  size_t collnet_chunk = usual_collnet_chunk;

  // Empty for a method that the model does not know.
  std::optional<Time> time(Method method, size_t bytes) const;
  // The fastest of `offers` if that is clearly faster than the one which NCCL would take without
  // CollNet, and else empty.
  std::optional<Method> improve(std::span<const Offered> offers, size_t bytes,
                                bool with_collnet) const;
};

}  // namespace weft
