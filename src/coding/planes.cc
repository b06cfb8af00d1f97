#include "coding/planes.h"

#include <bit>
#include <cstring>

#include "coding/escapes.h"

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

template <auto Loop, class... Arguments>
[[WEFT_AVX512, gnu::flatten]] auto run_with_avx512(Arguments... arguments) {
  return Loop(arguments...);
}
#endif

template <auto Loop, class... Arguments>
auto run([[maybe_unused]] Simd simd, Arguments... arguments) {
#ifdef __x86_64__
  if (simd >= Simd::avx2) return run_with_avx2<Loop>(arguments...);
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

// Fetches memory into the cache while a plane is coded, an equal part with each block.
class Warming {
 public:
  Warming(std::span<const std::byte> memory, size_t plane)
      : next_(memory.data()), lines_(memory.size() / line / (plane / plane_block)) {}

  void advance() {
    for (size_t i = 0; i < lines_; ++i, next_ += line) __builtin_prefetch(next_, 0, 2);
  }

 private:
  static constexpr size_t line = 64;

  const std::byte* next_;
  const size_t lines_;
};

// A packed block has one vector for each bit of the codes, in the order of the marks. These two
// return the marks of the block's escapes.
Marks pack_block(const std::byte* block, Window window, std::byte* codes) {
  const uint8_t escape_code = (1 << window.bits) - 1;
  const Octets escape = Octets{} + escape_code;
  Words vectors[block_vectors];
#pragma GCC unroll 8
  for (size_t v = 0; v < block_vectors; ++v) {
    Octets bytes;
    std::memcpy(&bytes, block + v * vector_size, vector_size);
    const Octets code = ((bytes + bytes) | bytes >> 7) - window.base;
    vectors[v] = reinterpret_cast<Words>(code < escape ? code : escape);
  }
  Words escaped = ~Words{};
  for (unsigned bit = 0; bit < window.bits; ++bit) {
    Words bits{};
#pragma GCC unroll 8
    for (size_t v = 0; v < block_vectors; ++v) {
      bits |= (vectors[v] & each_byte) << v;
      vectors[v] >>= 1;
    }
    std::memcpy(codes + bit * vector_size, &bits, vector_size);
    escaped &= bits;
  }
  return std::bit_cast<Marks>(escaped);
}

Marks unpack_block(const std::byte* codes, Window window, std::byte* block) {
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
  return std::bit_cast<Marks>(escaped);
}

template <class Escapes>
size_t pack(std::span<const std::byte> plane, Window window, std::span<std::byte> out,
            std::span<const std::byte> upcoming) {
  const size_t codes_size = plane.size() / 8 * window.bits;
  if (out.size() < codes_size) return 0;
  std::byte* escapes = out.data() + codes_size;
  Warming warming(upcoming, plane.size());
  for (size_t at = 0; at < plane.size(); at += plane_block, warming.advance()) {
    const Marks marks = pack_block(&plane[at], window, &out[at / 8 * window.bits]);
    if (!Escapes::save(&plane[at], marks, escapes, out.data() + out.size())) return 0;
  }
  return escapes - out.data();
}

template <class Escapes>
bool unpack(std::span<const std::byte> packed, Window window, std::span<std::byte> plane,
            std::span<const std::byte> upcoming) {
  const size_t codes_size = plane.size() / 8 * window.bits;
  if (packed.size() < codes_size) return false;
  const std::byte* escapes = packed.data() + codes_size;
  const std::byte* const end = packed.data() + packed.size();
  Warming warming(upcoming, plane.size());
  for (size_t at = 0; at < plane.size(); at += plane_block, warming.advance()) {
    const Marks marks = unpack_block(&packed[at / 8 * window.bits], window, &plane[at]);
    if (!Escapes::restore(&plane[at], marks, escapes, end)) return false;
  }
  return escapes == end;
}

}  // namespace

Simd best_simd() {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx512vbmi") && __builtin_cpu_supports("avx512vbmi2"))
    return Simd::avx512;
  if (__builtin_cpu_supports("avx2")) return Simd::avx2;
#endif
  return Simd::baseline;
}

void split_planes(Simd simd, const std::byte* elements, size_t width, size_t length,
                  const std::array<std::byte*, widest_element>& planes) {
  switch (width) {
    case 1: return run<split<1>>(simd, elements, length, planes);
    case 2: return run<split<2>>(simd, elements, length, planes);
    case 4: return run<split<4>>(simd, elements, length, planes);
    default: return run<split<8>>(simd, elements, length, planes);
  }
}

void merge_planes(Simd simd, std::byte* elements, size_t width, size_t length,
                  const std::array<const std::byte*, widest_element>& planes) {
  switch (width) {
    case 1: return run<merge<1>>(simd, elements, length, planes);
    case 2: return run<merge<2>>(simd, elements, length, planes);
    case 4: return run<merge<4>>(simd, elements, length, planes);
    default: return run<merge<8>>(simd, elements, length, planes);
  }
}

size_t pack_plane(Simd simd, std::span<const std::byte> plane, Window window,
                  std::span<std::byte> out, std::span<const std::byte> upcoming) {
#ifdef __x86_64__
  if (simd == Simd::avx512)
    return run_with_avx512<pack<EscapesWithAvx512>>(plane, window, out, upcoming);
#endif
  return run<pack<EscapesOneByOne>>(simd, plane, window, out, upcoming);
}

bool unpack_plane(Simd simd, std::span<const std::byte> packed, Window window,
                  std::span<std::byte> plane, std::span<const std::byte> upcoming) {
#ifdef __x86_64__
  if (simd == Simd::avx512)
    return run_with_avx512<unpack<EscapesWithAvx512>>(packed, window, plane, upcoming);
#endif
  return run<unpack<EscapesOneByOne>>(simd, packed, window, plane, upcoming);
}

}  // namespace weft
