#include "coding/planes.h"

#include <bit>
#include <cstring>

// The loops are written for vectors of 32 bytes, which the compiler halves where it must. They need
// only shifts and masks, because the order of the bytes within a plane or a block does not matter.
namespace weft {
namespace {

constexpr size_t vector_size = 32;
constexpr size_t block_vectors = plane_block / vector_size;
constexpr uint64_t each_byte = 0x0101010101010101;

using Words [[gnu::vector_size(vector_size)]] = uint64_t;
using Octets [[gnu::vector_size(vector_size)]] = uint8_t;

#ifdef __x86_64__
template <auto Loop, class... Arguments>
[[gnu::target("avx2"), gnu::flatten]] auto run_with_avx2(Arguments... arguments) {
  return Loop(arguments...);
}
#endif

template <auto Loop, class... Arguments>
auto run(Arguments... arguments) {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx2")) return run_with_avx2<Loop>(arguments...);
#endif
  return Loop(arguments...);
}

// Exchanges the byte positions of the elements with the places of the vectors. It undoes itself.
template <size_t Width>
void transpose(Words (&vectors)[Width]) {
  constexpr uint64_t low_halves[] = {0x00ff00ff00ff00ff, 0x0000ffff0000ffff, 0x00000000ffffffff};
  constexpr int stages = std::countr_zero(Width);
#pragma GCC unroll 3
  for (int stage = 0; stage < stages; ++stage) {
    const size_t step = size_t{1} << stage;
#pragma GCC unroll 8
    for (size_t low = 0; low < Width; ++low) {
      if ((low & step) != 0) continue;
      const Words moved = (vectors[low] >> 8 * step ^ vectors[low | step]) & low_halves[stage];
      vectors[low | step] ^= moved;
      vectors[low] ^= moved << 8 * step;
    }
  }
}

template <size_t Width>
void split(const std::byte* elements, size_t length,
           std::array<std::byte*, widest_element> planes) {
  for (size_t at = 0; at < length; at += vector_size) {
    Words vectors[Width];
#pragma GCC unroll 8
    for (size_t i = 0; i < Width; ++i) {
      std::memcpy(&vectors[i], elements + at * Width + i * vector_size, vector_size);
    }
    transpose(vectors);
#pragma GCC unroll 8
    for (size_t i = 0; i < Width; ++i) std::memcpy(planes[i] + at, &vectors[i], vector_size);
  }
}

template <size_t Width>
void merge(std::byte* elements, size_t length,
           std::array<const std::byte*, widest_element> planes) {
  for (size_t at = 0; at < length; at += vector_size) {
    Words vectors[Width];
#pragma GCC unroll 8
    for (size_t i = 0; i < Width; ++i) std::memcpy(&vectors[i], planes[i] + at, vector_size);
    transpose(vectors);
#pragma GCC unroll 8
    for (size_t i = 0; i < Width; ++i) {
      std::memcpy(elements + at * Width + i * vector_size, &vectors[i], vector_size);
    }
  }
}

// A packed block has one vector for each bit of the codes. Bit `v` of a byte in such a vector
// belongs to the same byte of the block's vector `v`. This calls `visit` with the place in the
// block of each bit that is set in `marks`, until it returns false.
template <class Visit>
bool for_each_mark(const Words& marks, Visit visit) {
  std::array<uint64_t, vector_size / 8> words;
  std::memcpy(words.data(), &marks, vector_size);
#pragma GCC unroll 4
  for (size_t word = 0; word < words.size(); ++word) {
    for (uint64_t left = words[word]; left != 0; left &= left - 1) {
      const unsigned bit = __builtin_ctzll(left);
      if (!visit(bit % 8 * vector_size + word * 8 + bit / 8)) return false;
    }
  }
  return true;
}

size_t pack(std::span<const std::byte> plane, Window window, std::span<std::byte> out) {
  const size_t codes_size = plane.size() / 8 * window.bits;
  if (out.size() < codes_size) return 0;
  std::byte* codes = out.data();
  std::byte* escapes = codes + codes_size;
  const std::byte* const end = out.data() + out.size();
  const auto highest_code = static_cast<uint8_t>((1 << window.bits) - 1);
  const Octets escape = Octets{} + highest_code;
  for (size_t at = 0; at < plane.size(); at += plane_block) {
    const std::byte* block = &plane[at];
    Words vectors[block_vectors];
#pragma GCC unroll 8
    for (size_t v = 0; v < block_vectors; ++v) {
      Octets bytes;
      std::memcpy(&bytes, block + v * vector_size, vector_size);
      const Octets code = ((bytes + bytes) | bytes >> 7) - window.base;
      vectors[v] = reinterpret_cast<Words>(code < escape ? code : escape);
    }
    Words escaped = ~Words{};
    for (unsigned bit = 0; bit < window.bits; ++bit, codes += vector_size) {
      Words bits{};
#pragma GCC unroll 8
      for (size_t v = 0; v < block_vectors; ++v) {
        bits |= (vectors[v] & each_byte) << v;
        vectors[v] >>= 1;
      }
      std::memcpy(codes, &bits, vector_size);
      escaped &= bits;
    }
    const auto list = [&](size_t place) {
      return escapes != end && (*escapes++ = block[place], true);
    };
    if (!for_each_mark(escaped, list)) return 0;
  }
  return escapes - out.data();
}

bool unpack(std::span<const std::byte> packed, Window window, std::span<std::byte> plane) {
  const size_t codes_size = plane.size() / 8 * window.bits;
  if (packed.size() < codes_size) return false;
  const std::byte* codes = packed.data();
  const std::byte* escapes = codes + codes_size;
  const std::byte* const end = packed.data() + packed.size();
  for (size_t at = 0; at < plane.size(); at += plane_block, codes += window.bits * vector_size) {
    std::byte* block = &plane[at];
    Words vectors[block_vectors]{};
    Words escaped = ~Words{};
    for (unsigned bit = window.bits; bit-- > 0;) {
      Words bits;
      std::memcpy(&bits, codes + bit * vector_size, vector_size);
      escaped &= bits;
#pragma GCC unroll 8
      for (size_t v = 0; v < block_vectors; ++v) {
        vectors[v] = vectors[v] << 1 | (bits >> v & each_byte);
      }
    }
#pragma GCC unroll 8
    for (size_t v = 0; v < block_vectors; ++v) {
      const auto symbols =
          reinterpret_cast<Words>(reinterpret_cast<Octets>(vectors[v]) + window.base);
      const Words bytes = (symbols & ~each_byte) >> 1 | (symbols & each_byte) << 7;
      std::memcpy(block + v * vector_size, &bytes, vector_size);
    }
    const auto restore = [&](size_t place) {
      return escapes != end && (block[place] = *escapes++, true);
    };
    if (!for_each_mark(escaped, restore)) return false;
  }
  return escapes == end;
}

}  // namespace

void split_planes(const std::byte* elements, size_t width, size_t length,
                  const std::array<std::byte*, widest_element>& planes) {
  switch (width) {
    case 1: return run<split<1>>(elements, length, planes);
    case 2: return run<split<2>>(elements, length, planes);
    case 4: return run<split<4>>(elements, length, planes);
    default: return run<split<8>>(elements, length, planes);
  }
}

void merge_planes(std::byte* elements, size_t width, size_t length,
                  const std::array<const std::byte*, widest_element>& planes) {
  switch (width) {
    case 1: return run<merge<1>>(elements, length, planes);
    case 2: return run<merge<2>>(elements, length, planes);
    case 4: return run<merge<4>>(elements, length, planes);
    default: return run<merge<8>>(elements, length, planes);
  }
}

size_t pack_plane(std::span<const std::byte> plane, Window window, std::span<std::byte> out) {
  return run<pack>(plane, window, out);
}

bool unpack_plane(std::span<const std::byte> packed, Window window, std::span<std::byte> plane) {
  return run<unpack>(packed, window, plane);
}

}  // namespace weft
