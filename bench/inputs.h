// What the ranks send, and what they must get back. Weft compresses, so no pattern that is easy to
// compute will do: it would flatter Weft.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "tools/tensors.h"

namespace weft::bench {

// Every rank's input is one table of 32-bit words, repeated, from a place of the rank's own.
class Inputs {
 public:
  // A rank, or else the sum of all ranks.
  using Source = std::optional<unsigned>;

  // `contents` is random, which is summed as integers, or bf16.
  Inputs(Contents contents, unsigned ranks);

  bool is_bf16() const { return !ranges_.empty(); }
  // With the rank's words from `first` on.
  void fill(std::span<uint32_t> words, unsigned rank, size_t first) const;
  // The place of the first word that is not the source's, counted from its word `first`.
  std::optional<size_t> find_wrong(std::span<const uint32_t> words, Source source,
                                   size_t first) const;

 private:
  // A sum of bf16 is rounded at each step, in an order that NCCL chooses.
  struct Range {
    float least = 0;
    float most = 0;

    bool holds(float value) const { return value >= least && value <= most; }
  };

  void sum_integers(unsigned ranks);
  void sum_bf16(unsigned ranks);
  bool is_sum(uint32_t word, size_t place) const;

  std::vector<uint32_t> table_;
  std::vector<uint32_t> sums_;
  std::vector<Range> ranges_;  // two for each word
};

}  // namespace weft::bench
