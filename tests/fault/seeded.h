// Choices that follow from a seed, so that both ends of a test make the same ones.
#pragma once

#include <random>

namespace weft::test {

struct Seeded {
  explicit Seeded(long number) : seed(number), random(number) {}

  template <class Value>
  Value one_of(std::initializer_list<Value> values) {
    return values.begin()[random() % values.size()];
  }

  long seed;
  std::mt19937_64 random;
};

}  // namespace weft::test
