#include "collective/reduce.h"

#include <array>
#include <cfenv>
#include <cstring>

#include "base/text.h"
#include "collective/lanes.h"

namespace weft::collective {
namespace {

using abi::DataType;
using abi::Operator;

struct TypeFacts {
  const char* name;
  size_t size;
};

constexpr std::array<TypeFacts, 10> type_facts = {{{"int8", 1},
                                                   {"uint8", 1},
                                                   {"int32", 4},
                                                   {"uint32", 4},
                                                   {"int64", 8},
                                                   {"uint64", 8},
                                                   {"float16", 2},
                                                   {"float32", 4},
                                                   {"float64", 8},
                                                   {"bfloat16", 2}}};
constexpr std::array operator_names = {"sum", "product", "maximum", "minimum"};

// A program may flush subnormals to zero or round another way, and NCCL's threads inherit that.
class DefaultFloatModes {
 public:
  DefaultFloatModes() {
    std::fegetenv(&before_);
    std::fesetenv(FE_DFL_ENV);
  }
  DefaultFloatModes(const DefaultFloatModes&) = delete;
  ~DefaultFloatModes() { std::fesetenv(&before_); }

 private:
  std::fenv_t before_{};
};

// Reduces values that lie in the format `In`, and stores them in the format `Out`.
template <Operator op, class In, class Out>
struct Kernel {
  using Value = typename In::Value;

  // These two take `count` values from the index `first` on, and `count` is at most `N`.
  template <size_t N>
  [[gnu::always_inline]] static Vector<Value, N> load(const std::byte* input, size_t first,
                                                      size_t count) {
    Vector<typename In::Stored, N> stored{};
    std::memcpy(&stored, input + first * sizeof stored[0], count * sizeof stored[0]);
    return In::template widen<N>(stored);
  }

  template <size_t N>
  [[gnu::always_inline]] static void step(const Operands& operands, size_t first, size_t count) {
    Vector<Value, N> result = load<N>(operands.inputs[0], first, count);
    for (size_t i = 1; i < operands.inputs.size(); ++i) {
      result = combine<op, Value, N>(result, load<N>(operands.inputs[i], first, count));
    }
    const auto stored = Out::template narrow<N>(result);
    std::memcpy(operands.output + first * sizeof stored[0], &stored, count * sizeof stored[0]);
  }

  // The operands are a copy, or the compiler would read them again after each store.
  template <size_t width>
  [[gnu::always_inline]] static void run(const Operands operands) {
    constexpr size_t lanes = width / sizeof(Value);
    size_t first = 0;
    for (; first + lanes <= operands.count; first += lanes) step<lanes>(operands, first, lanes);
    if (first < operands.count) step<lanes>(operands, first, operands.count - first);
  }

#ifdef __x86_64__
  [[gnu::target("avx2")]] static void run_in_avx2(const Operands& operands) { run<32>(operands); }
#endif

  [[gnu::noinline]] static void run_in([[maybe_unused]] size_t width, const Operands& operands) {
#ifdef __x86_64__
    if (width == 32) return run_in_avx2(operands);
#endif
    run<16>(operands);
  }
};

template <Operator op, class Small>
void reduce_small_floats(const Operands& operands, size_t width) {
  if (operands.input_form == Form::partial) {
    Kernel<op, Plain<float>, Small>::run_in(width, operands);
  } else if (operands.output_form == Form::partial) {
    Kernel<op, Small, Plain<float>>::run_in(width, operands);
  } else {
    Kernel<op, Small, Small>::run_in(width, operands);
  }
}

template <Operator op, class T>
void reduce_plain(const Operands& operands, size_t width) {
  // Only unsigned integers may wrap, and they give the same bits.
  if constexpr (std::is_integral_v<T> && (op == Operator::sum || op == Operator::product)) {
    using Wrapping = Plain<std::make_unsigned_t<T>>;
    Kernel<op, Wrapping, Wrapping>::run_in(width, operands);
  } else {
    Kernel<op, Plain<T>, Plain<T>>::run_in(width, operands);
  }
}

template <Operator op>
void reduce_with(DataType type, const Operands& operands, size_t width) {
  switch (type) {
    case DataType::int8: return reduce_plain<op, int8_t>(operands, width);
    case DataType::uint8: return reduce_plain<op, uint8_t>(operands, width);
    case DataType::int32: return reduce_plain<op, int32_t>(operands, width);
    case DataType::uint32: return reduce_plain<op, uint32_t>(operands, width);
    case DataType::int64: return reduce_plain<op, int64_t>(operands, width);
    case DataType::uint64: return reduce_plain<op, uint64_t>(operands, width);
    case DataType::float32: return reduce_plain<op, float>(operands, width);
    case DataType::float64: return reduce_plain<op, double>(operands, width);
    case DataType::float16: return reduce_small_floats<op, Float16>(operands, width);
    case DataType::bfloat16: return reduce_small_floats<op, Bfloat16>(operands, width);
    default: __builtin_unreachable();
  }
}

}  // namespace

bool Reduction::supported() const {
  return static_cast<size_t>(type) < type_facts.size() &&
         static_cast<size_t>(op) < operator_names.size();
}

std::string Reduction::text() const {
  if (!supported()) {
    return format("operator {} on type {}", static_cast<int>(op), static_cast<int>(type));
  }
  return format("{} of {}", operator_names.at(static_cast<size_t>(op)),
                type_facts.at(static_cast<size_t>(type)).name);
}

size_t size_of(DataType type, Form form) {
  const size_t size = type_facts.at(static_cast<size_t>(type)).size;
  return form == Form::partial && size == 2 ? sizeof(float) : size;
}

// SSE2 and NEON are part of their architectures.
std::span<const size_t> vector_widths() {
  static constexpr std::array<size_t, 2> widths = {16, 32};
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx2")) return widths;
#endif
  return std::span(widths).first(1);
}

void reduce(Reduction reduction, const Operands& operands, size_t width) {
  const DefaultFloatModes modes;
  const DataType type = reduction.type;
  switch (reduction.op) {
    case Operator::sum: return reduce_with<Operator::sum>(type, operands, width);
    case Operator::product: return reduce_with<Operator::product>(type, operands, width);
    case Operator::maximum: return reduce_with<Operator::maximum>(type, operands, width);
    case Operator::minimum: return reduce_with<Operator::minimum>(type, operands, width);
  }
}

}  // namespace weft::collective
