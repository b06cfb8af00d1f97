// Copies bytes that no CPU is going to read soon.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>

#ifdef __SSE2__
#include <emmintrin.h>
#endif

namespace weft {

// A usual store first fetches its line, which for a target that is not in the cache takes most of
// the time. These stores go straight to memory. Arm's cores see such a run of stores by themselves.
inline void cold_copy(std::byte* target, const std::byte* source, size_t size) {
#ifdef __SSE2__
  constexpr size_t line = 64;
  size_t done = std::min(size, -reinterpret_cast<uintptr_t>(target) % line);
  std::memcpy(target, source, done);
  for (; size - done >= line; done += line) {
    const auto* from = reinterpret_cast<const __m128i*>(source + done);
    auto* to = reinterpret_cast<__m128i*>(target + done);
    _mm_stream_si128(to, _mm_loadu_si128(from));
    _mm_stream_si128(to + 1, _mm_loadu_si128(from + 1));
    _mm_stream_si128(to + 2, _mm_loadu_si128(from + 2));
    _mm_stream_si128(to + 3, _mm_loadu_si128(from + 3));
  }
  // Without the fence, a later store that says "done" could become visible first.
  _mm_sfence();
  std::memcpy(target + done, source + done, size - done);
#else
  std::memcpy(target, source, size);
#endif
}

// The buffers of smaller messages stay in the cache, where a usual copy is faster.
inline constexpr size_t least_cold_message = 128 << 10;

// Copies a part of a message of `message_size` bytes, in the way that suits that size.
inline void copy_part(std::byte* target, const std::byte* source, size_t size,
                      size_t message_size) {
  if (message_size >= least_cold_message) return cold_copy(target, source, size);
  std::memcpy(target, source, size);
}

}  // namespace weft
