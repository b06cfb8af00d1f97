// What a benchmark sends. Weft compresses, so the bytes matter: zeros would flatter it.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <random>
#include <span>
#include <string_view>

#include "base/settings_values.h"
#include "base/status.h"

namespace weft {

// `bf16` imitates gradients: normally distributed, with a scale that differs from row to row. Its
// bytes have the entropy of a language model's. `autocast` is the same numbers in fp32.
enum class Contents { random, bf16, autocast, zeros };

inline constexpr std::array<std::string_view, 4> contents_names{"random", "bf16", "autocast",
                                                                "zeros"};

inline std::string_view name_of(Contents contents) {
  return contents_names.at(static_cast<size_t>(contents));
}

inline Contents parse_contents(std::string_view name) {
  const auto* found = std::ranges::find(contents_names, lower_case(name));
  if (found != contents_names.end()) return static_cast<Contents>(found - contents_names.begin());
  throw Error(Status::invalid_argument, "--data takes random, bf16, autocast or zeros, not '{}'",
              printable(name));
}

// The first 4 MiB repeat, which is too far apart for a compressor that works on messages to gain.
inline void fill_with(Contents contents, std::span<std::byte> bytes, uint64_t seed) {
  constexpr size_t period = 4 << 20;
  constexpr size_t row = 1024;
  std::mt19937 random(seed);
  std::normal_distribution<float> normal;
  const size_t width = contents == Contents::bf16 ? 2 : 4;
  float scale = 0;
  for (size_t at = 0; at < std::min(bytes.size(), period); at += width) {
    uint32_t element = contents == Contents::random ? random() : 0;
    if (contents == Contents::bf16 || contents == Contents::autocast) {
      if (at / width % row == 0) scale = 1e-3F * std::exp(normal(random) / 2);
      element = std::bit_cast<uint32_t>(scale * normal(random)) >> 16 << 8 * (width - 2);
    }
    std::memcpy(&bytes[at], &element, std::min(width, bytes.size() - at));
  }
  for (size_t at = period; at < bytes.size(); at += period) {
    std::memcpy(&bytes[at], bytes.data(), std::min(period, bytes.size() - at));
  }
}

}  // namespace weft
