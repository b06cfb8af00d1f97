// Vectors of `N` values, and the conversions and operators on them. GCC and clang turn them into
// the instructions of whichever function they are inlined in, so all of them must be inlined.
#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "weft/abi/collnet.h"

// This warns that wide vectors are passed differently without AVX, but no call is left to pass any.
#pragma GCC diagnostic ignored "-Wpsabi"

namespace weft::collective {

template <class T, size_t N>
struct VectorOf {
  using Type [[gnu::vector_size(N * sizeof(T))]] = T;
};
template <class T, size_t N>
using Vector = typename VectorOf<T, N>::Type;

template <class To, class From>
[[gnu::always_inline]] inline To bits_as(const From& from) {
  return __builtin_bit_cast(To, from);
}

// A format says how values lie in memory, and in which type they are combined. It stores every NaN
// alike, because CPUs differ in the bits that they give one.
template <class T>
struct Plain {
  using Stored = T;
  using Value = T;

  template <size_t N>
  [[gnu::always_inline]] static Vector<T, N> widen(const Vector<T, N>& stored) {
    return stored;
  }

  template <size_t N>
  [[gnu::always_inline]] static Vector<T, N> narrow(const Vector<T, N>& value) {
    if constexpr (std::is_floating_point_v<T>) {
      using Bits = Vector<std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>, N>;
      // NOLINTNEXTLINE(misc-redundant-expression): only a NaN differs from itself
      return value == value ? value : bits_as<Vector<T, N>>(~Bits{} >> 1);
    } else {
      return value;
    }
  }
};

struct Bfloat16 {
  using Stored = uint16_t;
  using Value = float;

  template <size_t N>
  [[gnu::always_inline]] static Vector<float, N> widen(const Vector<uint16_t, N>& stored) {
    return bits_as<Vector<float, N>>(__builtin_convertvector(stored, Vector<uint32_t, N>) << 16);
  }

  template <size_t N>
  [[gnu::always_inline]] static Vector<uint16_t, N> narrow(const Vector<float, N>& value) {
    const auto bits = bits_as<Vector<uint32_t, N>>(value);
    const auto nearest_even = (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
    return __builtin_convertvector((bits & 0x7fffffff) > 0x7f800000 ? 0x7fff : nearest_even,
                                   Vector<uint16_t, N>);
  }
};

// Not every CPU can convert these, so it is done on the bits.
struct Float16 {
  using Stored = uint16_t;
  using Value = float;

  static constexpr uint32_t one_exponent = 1 << 23;
  static constexpr uint32_t rebias = (127 - 15) * one_exponent;
  static constexpr uint32_t least_normal = rebias + one_exponent;  // 2^-14, as a float's bits

  template <size_t N>
  [[gnu::always_inline]] static Vector<float, N> widen(const Vector<uint16_t, N>& stored) {
    using Bits = Vector<uint32_t, N>;
    using Floats = Vector<float, N>;
    const Bits half = __builtin_convertvector(stored, Bits);
    const Bits exponent = half & 0x7c00;
    const Bits normal = ((half & 0x7fff) << 13) + rebias;
    const Bits subnormal = bits_as<Bits>(bits_as<Floats>(normal + one_exponent) - 0x1p-14F);
    const Bits finite = exponent == 0 ? subnormal : normal;
    return bits_as<Floats>((exponent == 0x7c00 ? normal + rebias : finite) | (half & 0x8000) << 16);
  }

  template <size_t N>
  [[gnu::always_inline]] static Vector<uint16_t, N> narrow(const Vector<float, N>& value) {
    using Bits = Vector<uint32_t, N>;
    const Bits sign = bits_as<Bits>(value) >> 16 & 0x8000;
    const Bits size = bits_as<Bits>(value) & 0x7fffffff;
    const Bits normal = (size - rebias + 0xfff + (size >> 13 & 1)) >> 13;
    // The last bit of 0.5 is worth 2^-24, as is that of a subnormal, so adding it does the
    // rounding.
    const Bits subnormal = bits_as<Bits>(bits_as<Vector<float, N>>(size) + 0.5F) - 0x3f000000;
    const Bits finite = size < least_normal ? subnormal : normal;
    const Bits number = (size >= rebias + 31 * one_exponent ? 0x7c00 : finite) | sign;
    return __builtin_convertvector(size > 0x7f800000 ? 0x7fff : number, Vector<uint16_t, N>);
  }
};

template <abi::Operator op, class T, size_t N>
[[gnu::always_inline]] inline Vector<T, N> combine(const Vector<T, N>& a, const Vector<T, N>& b) {
  using enum abi::Operator;
  if constexpr (op == sum) {
    return a + b;
  } else if constexpr (op == product) {
    return a * b;
  } else if constexpr (std::is_integral_v<T>) {
    return (op == minimum ? b < a : b > a) ? b : a;
  } else {
    // As on the GPU, a NaN gives way to a number, and -0 is less than 0.
    using Bits = decltype(a < b);
    const Bits either =
        op == minimum ? bits_as<Bits>(a) | bits_as<Bits>(b) : bits_as<Bits>(a) & bits_as<Bits>(b);
    // NOLINTNEXTLINE(misc-redundant-expression): only a NaN differs from itself
    const Vector<T, N> winner = ((op == minimum ? b < a : b > a) | (a != a)) ? b : a;
    return a == b ? bits_as<Vector<T, N>>(either) : winner;
  }
}

}  // namespace weft::collective
