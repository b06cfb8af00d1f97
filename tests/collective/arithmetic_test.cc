// The vector arithmetic, against plain code that takes one value at a time.
#include <cfenv>
#include <cmath>

#include "collective/driver.h"

namespace weft::test {
namespace {

using abi::DataType;
using abi::Operator;
using collective::Form;
using Bytes = std::vector<std::byte>;

// A float of 16 bits, by its definition.
struct SmallFloat {
  int fraction_bits;
  int bias;

  int infinity() const { return (2 * bias + 1) << fraction_bits; }

  float value(uint16_t bits) const {
    const int size = bits & 0x7fff;
    const int exponent = std::max(size >> fraction_bits, 1);
    const double finite =
        std::ldexp(size - ((exponent - 1) << fraction_bits), exponent - bias - fraction_bits);
    const double any = size < infinity() ? finite : size == infinity() ? HUGE_VAL : std::nan("");
    return static_cast<float>(bits == size ? any : -any);
  }

  uint16_t nearest(float number) const {
    if (std::isnan(number)) return 0x7fff;
    const double size = std::min<double>(std::fabs(number), 0x1p128);
    const int exponent = std::max(std::ilogb(std::max(size, 0x1p-200)) + bias, 1);
    const auto steps = std::lrint(std::ldexp(size, bias + fraction_bits - exponent));
    return std::min<long>(((exponent - 1L) << fraction_bits) + steps, infinity()) |
           (std::signbit(number) ? 0x8000 : 0);
  }
};

constexpr SmallFloat float16{10, 15};
constexpr SmallFloat bfloat16{7, 127};

template <class T>
T apply(Operator op, T a, T b) {
  if constexpr (std::is_integral_v<T>) {
    if (op == Operator::sum) return static_cast<uint64_t>(a) + static_cast<uint64_t>(b);
    if (op == Operator::product) return static_cast<uint64_t>(a) * static_cast<uint64_t>(b);
  } else {
    if (op == Operator::sum) return a + b;
    if (op == Operator::product) return a * b;
    if (std::isnan(a) || std::isnan(b)) return std::isnan(a) ? b : a;
    if (a == b) return std::signbit(a) == (op == Operator::minimum) ? a : b;
  }
  return op == Operator::minimum ? std::min(a, b) : std::max(a, b);
}

template <class Stored, class Widen, class Narrow>
Bytes fold(Operator op, const std::vector<Bytes>& inputs, Widen widen, Narrow narrow) {
  Bytes output(inputs[0].size());
  for (size_t at = 0; at < output.size(); at += sizeof(Stored)) {
    const auto load = [&](const Bytes& input) {
      Stored stored;
      std::memcpy(&stored, &input[at], sizeof stored);
      return widen(stored);
    };
    auto result = load(inputs[0]);
    for (size_t i = 1; i < inputs.size(); ++i) result = apply(op, result, load(inputs[i]));
    const auto stored = narrow(result);
    std::memcpy(&output[at], &stored, sizeof(Stored));
  }
  return output;
}

template <class T, class Bits = T>
Bytes fold(Operator op, const std::vector<Bytes>& inputs) {
  return fold<T>(op, inputs, std::identity(), [](T value) {
    return std::isnan(value) ? std::numeric_limits<Bits>::max() : std::bit_cast<Bits>(value);
  });
}

Bytes one_at_a_time(Reduction reduction, const std::vector<Bytes>& inputs) {
  const Operator op = reduction.op;
  const SmallFloat small = reduction.type == DataType::float16 ? float16 : bfloat16;
  switch (reduction.type) {
    case DataType::int8: return fold<int8_t>(op, inputs);
    case DataType::uint8: return fold<uint8_t>(op, inputs);
    case DataType::int32: return fold<int32_t>(op, inputs);
    case DataType::uint32: return fold<uint32_t>(op, inputs);
    case DataType::int64: return fold<int64_t>(op, inputs);
    case DataType::uint64: return fold<uint64_t>(op, inputs);
    case DataType::float32: return fold<float, int32_t>(op, inputs);
    case DataType::float64: return fold<double, int64_t>(op, inputs);
    default:
      return fold<uint16_t>(
          op, inputs, [&](uint16_t bits) { return small.value(bits); },
          [&](float value) { return small.nearest(value); });
  }
}

// The output is not aligned, and has a guard on each side.
Bytes in_vectors(Reduction reduction, const std::vector<Bytes>& inputs, size_t width,
                 Form from = Form::element, Form to = Form::element) {
  const size_t count = inputs[0].size() / collective::size_of(reduction.type, from);
  std::vector<const std::byte*> pointers(inputs.size());
  std::ranges::transform(inputs, pointers.begin(), [](const Bytes& each) { return each.data(); });
  constexpr std::byte guard{0xa5};
  Bytes output(count * collective::size_of(reduction.type, to) + 2, guard);
  collective::reduce(reduction, {pointers, from, &output[1], to, count}, width);
  EXPECT_TRUE(output.front() == guard && output.back() == guard);
  return {output.begin() + 1, output.end() - 1};
}

template <class T>
Bytes bytes_of(const std::vector<T>& values) {
  const std::span bytes = std::as_bytes(std::span(values));
  return {bytes.begin(), bytes.end()};
}

TEST(Arithmetic, MatchesPlainCodeForEachTypeOperatorAndWidth) {
  uint64_t seed = 0;
  for (const Reduction reduction : all_reductions()) {
    for (const size_t count : {0, 1, 7, 32, 33, 2051}) {
      for (const size_t hosts : {1, 2, 5}) {
        std::vector<Bytes> wild;
        std::vector<Bytes> tame;
        for (size_t i = 0; i < hosts; ++i) {
          wild.push_back(random_bits(count * collective::size_of(reduction.type), ++seed));
          tame.push_back(random_values(reduction.type, count, ++seed));
        }
        for (const auto& inputs : {wild, tame}) {
          const Bytes expected = one_at_a_time(reduction, inputs);
          for (const size_t width : collective::vector_widths()) {
            ASSERT_TRUE(in_vectors(reduction, inputs, width) == expected)
                << reduction.text() << ", " << count << " of " << hosts << ", width " << width;
          }
        }
      }
    }
  }
}

TEST(Arithmetic, TreatsEachPairOfSpecialValuesAsTheGpuDoes) {
  using Limits = std::numeric_limits<float>;
  const std::vector<float> special = {0.0F,
                                      -0.0F,
                                      1.0F,
                                      HUGE_VALF,
                                      -HUGE_VALF,
                                      NAN,
                                      -NAN,
                                      Limits::max(),
                                      Limits::lowest(),
                                      Limits::min(),
                                      Limits::denorm_min()};
  const auto pairs = [&](auto convert) {
    std::vector<decltype(convert(0.0F))> left;
    auto right = left;
    for (const float a : special) {
      for (const float b : special) left.push_back(convert(a)), right.push_back(convert(b));
    }
    return std::vector{bytes_of(left), bytes_of(right)};
  };
  const std::map<DataType, std::vector<Bytes>> inputs = {
      {DataType::float32, pairs([](float value) { return value; })},
      {DataType::float64, pairs([](float value) -> double { return value; })},
      {DataType::float16, pairs([](float value) { return float16.nearest(value); })},
      {DataType::bfloat16, pairs([](float value) { return bfloat16.nearest(value); })}};
  for (const Reduction reduction : all_reductions()) {
    if (!inputs.contains(reduction.type)) continue;
    for (const size_t width : collective::vector_widths()) {
      EXPECT_TRUE(in_vectors(reduction, inputs.at(reduction.type), width) ==
                  one_at_a_time(reduction, inputs.at(reduction.type)))
          << reduction.text();
    }
  }
}

TEST(Arithmetic, ConvertsEverySmallFloatAndRoundsTiesToEven) {
  for (const auto& [type, small] :
       {std::pair(DataType::float16, float16), std::pair(DataType::bfloat16, bfloat16)}) {
    std::vector<uint16_t> numbers;
    std::vector<float> exact;
    std::vector<float> between;
    std::vector<uint16_t> nearest;
    for (unsigned bits = 0; bits <= 0xffff; ++bits) {
      if (std::isnan(small.value(bits))) continue;
      numbers.push_back(bits);
      exact.push_back(small.value(bits));
      const float step = small.value(bits | 1) - small.value(bits & ~1U);
      const float tie = exact.back() + step / 2;
      for (const float value : {std::nextafter(tie, 0.0F), tie, std::nextafter(tie, 2 * tie)}) {
        between.push_back(value);
        nearest.push_back(small.nearest(value));
      }
    }
    for (const size_t width : collective::vector_widths()) {
      const Reduction sum{type, Operator::sum};
      EXPECT_TRUE(in_vectors(sum, {bytes_of(numbers)}, width, Form::element, Form::partial) ==
                  bytes_of(exact));
      EXPECT_TRUE(in_vectors(sum, {bytes_of(between)}, width, Form::partial) == bytes_of(nearest));
    }
  }
}

TEST(Arithmetic, IgnoresTheThreadsRoundingModeAndLeavesItAlone) {
  const Reduction sum{DataType::float32, Operator::sum};
  const std::vector inputs{random_values(sum.type, 999, 1), random_values(sum.type, 999, 2)};
  const Bytes expected = one_at_a_time(sum, inputs);
  std::fesetround(FE_UPWARD);
  EXPECT_TRUE(in_vectors(sum, inputs, 16) == expected);
  EXPECT_EQ(std::fegetround(), FE_UPWARD);
  std::fesetround(FE_TONEAREST);
}

}  // namespace
}  // namespace weft::test
