// Moves the bytes of a block that its codes cannot express to a list, and back.
//
// A block is eight vectors of 32 bytes. Bit `v` of a byte in its `marks` belongs to the same byte
// of vector `v`, and the list is in the order of those bits.
#pragma once

#include <array>
#include <bit>
#include <cstring>

#include "coding/planes.h"

#ifdef __x86_64__
#include <immintrin.h>
#endif

namespace weft {

using Marks = std::array<uint64_t, plane_block / 64>;

// Both move `list` on, and return false if it would pass `end`.
struct EscapesOneByOne {
  static bool save(const std::byte* block, const Marks& marks, std::byte*& list,
                   const std::byte* end) {
    return for_each(marks,
                    [&](size_t place) { return list != end && (*list++ = block[place], true); });
  }
  static bool restore(std::byte* block, const Marks& marks, const std::byte*& list,
                      const std::byte* end) {
    return for_each(marks,
                    [&](size_t place) { return list != end && (block[place] = *list++, true); });
  }

 private:
  template <class Visit>
  static bool for_each(const Marks& marks, Visit visit) {
#pragma GCC unroll 4
    for (size_t word = 0; word < marks.size(); ++word) {
      for (uint64_t left = marks[word]; left != 0; left &= left - 1) {
        const unsigned bit = __builtin_ctzll(left);
        if (!visit(bit % 8 * 32 + word * 8 + bit / 8)) return false;
      }
    }
    return true;
  }
};

#ifdef __x86_64__
#define WEFT_AVX512 gnu::target("avx512bw,avx512vl,avx512vbmi,avx512vbmi2,bmi2")

// The same without a branch for each escape, whose mispredictions take half of the codec's time.
// NOLINTBEGIN(portability-simd-intrinsics): no portable form compiles to these instructions
struct EscapesWithAvx512 {
  [[WEFT_AVX512]] static bool save(const std::byte* block, const Marks& marks, std::byte*& list,
                                   const std::byte* end) {
    __m512i parts[4];
    load_in_order_of_marks(block, parts);
#pragma GCC unroll 4
    for (size_t i = 0; i < marks.size(); ++i) {
      const int count = std::popcount(marks[i]);
      if (end - list < count) return false;
      _mm512_mask_storeu_epi8(list, _bzhi_u64(-1, count),
                              _mm512_maskz_compress_epi8(marks[i], parts[i]));
      list += count;
    }
    return true;
  }

  [[WEFT_AVX512]] static bool restore(std::byte* block, const Marks& marks, const std::byte*& list,
                                      const std::byte* end) {
    __m512i parts[4];
    load_in_order_of_marks(block, parts);
#pragma GCC unroll 4
    for (size_t i = 0; i < marks.size(); ++i) {
      const int count = std::popcount(marks[i]);
      if (end - list < count) return false;
      parts[i] = _mm512_mask_expand_epi8(parts[i], marks[i],
                                         _mm512_maskz_loadu_epi8(_bzhi_u64(-1, count), list));
      list += count;
    }
    interleave<2, 4, true>(parts[0], parts[1]);
    interleave<2, 4, true>(parts[2], parts[3]);
    std::swap(parts[1], parts[2]);
    interleave<4, 1, true>(parts[0], parts[1]);
    interleave<4, 1, true>(parts[2], parts[3]);
#pragma GCC unroll 4
    for (size_t i = 0; i < marks.size(); ++i) _mm512_storeu_si512(block + 64 * i, parts[i]);
    return true;
  }

 private:
  [[WEFT_AVX512]] static void load_in_order_of_marks(const std::byte* block, __m512i (&parts)[4]) {
#pragma GCC unroll 4
    for (size_t i = 0; i < 4; ++i) parts[i] = _mm512_loadu_si512(block + 64 * i);
    interleave<4, 1, false>(parts[0], parts[1]);
    interleave<4, 1, false>(parts[2], parts[3]);
    std::swap(parts[1], parts[2]);
    interleave<2, 4, false>(parts[0], parts[1]);
    interleave<2, 4, false>(parts[2], parts[3]);
  }

  // Takes 128 bytes for so many rows, and `Run` bytes from each row in turn. `Back` undoes that.
  template <size_t Rows, size_t Run, bool Back>
  [[WEFT_AVX512]] static void interleave(__m512i& low, __m512i& high) {
    alignas(64) static constexpr auto sources = [] {
      std::array<uint8_t, 128> table{};
      for (size_t to = 0; to < table.size(); ++to) {
        const size_t from = to / Run % Rows * (128 / Rows) + to / Run / Rows * Run + to % Run;
        table[Back ? from : to] = Back ? to : from;
      }
      return table;
    }();
    const __m512i first = _mm512_permutex2var_epi8(low, _mm512_load_si512(sources.data()), high);
    high = _mm512_permutex2var_epi8(low, _mm512_load_si512(&sources[64]), high);
    low = first;
  }
};
// NOLINTEND(portability-simd-intrinsics)
#endif

}  // namespace weft
