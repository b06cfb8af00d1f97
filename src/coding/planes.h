// The codec's inner loops. A *plane* holds the bytes of one position in a run of elements: for
// bf16, one plane has the signs and most of the exponents, and the other the mantissas.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

namespace weft {

inline constexpr size_t widest_element = 8;
// The length of a plane is a multiple of this.
inline constexpr size_t plane_block = 256;

// The vector instructions that the loops use. `baseline` is SSE2 or NEON. All give the same bytes.
enum class Simd { baseline, avx2, avx512 };
Simd best_simd();

// `width` is 1, 2, 4 or 8, and each plane has `length` bytes. The bytes of a plane are not in the
// elements' order. Merging stores each element whole, as NCCL's LL protocol needs.
void split_planes(Simd simd, const std::byte* elements, size_t width, size_t length,
                  const std::array<std::byte*, widest_element>& planes);
void merge_planes(Simd simd, std::byte* elements, size_t width, size_t length,
                  const std::array<const std::byte*, widest_element>& planes);

// Moves the sign to the lowest bit, so that numbers of like size have neighbouring symbols.
constexpr uint8_t symbol_of(uint8_t byte) { return byte << 1 | byte >> 7; }

// The symbols from `base` on get codes of `bits` bits. The last code is an escape, which says that
// the byte itself is in a list after the codes.
struct Window {
  static constexpr uint8_t most_bits = 6;

  uint8_t bits;
  uint8_t base;
};

// Both keep the CPU busy and the memory idle, so they meanwhile fetch `upcoming` into the cache.
// Returns how much of `out` it has filled, or 0 if that has too little room.
size_t pack_plane(Simd simd, std::span<const std::byte> plane, Window window,
                  std::span<std::byte> out, std::span<const std::byte> upcoming);
// False unless `packed` has just as many bytes as the plane needs.
bool unpack_plane(Simd simd, std::span<const std::byte> packed, Window window,
                  std::span<std::byte> plane, std::span<const std::byte> upcoming);

}  // namespace weft
