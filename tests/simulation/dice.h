// Every choice of a simulated run, drawn from its seed.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <stdexcept>

#include "base/text.h"

namespace weft::sim {

class Dice {
 public:
  explicit Dice(uint64_t seed) : state_(seed) {}

  // SplitMix64, which is the same with every standard library.
  uint64_t roll() {
    uint64_t bits = state_ += 0x9e3779b97f4a7c15;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
    return bits ^ bits >> 31;
  }
  size_t below(size_t limit) { return roll() % limit; }
  // Never, for 0.
  bool one_in(size_t odds) { return odds != 0 && below(odds) == 0; }
  template <class Value>
  Value one_of(std::initializer_list<Value> values) {
    return values.begin()[below(values.size())];
  }

 private:
  uint64_t state_;
};

// A promise of the product's was broken. It is no std::exception, so the product cannot catch it.
struct Violation {
  std::string what;
};

template <class... Arguments>
void require(bool condition, fmt::format_string<Arguments...> pattern, Arguments&&... arguments) {
  if (!condition) throw Violation{format_arguments(pattern, fmt::make_format_args(arguments...))};
}

}  // namespace weft::sim
