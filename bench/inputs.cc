#include "inputs.h"

namespace weft::bench {
namespace {

// A prime, so that no two ranks start at one place, and a chunk in the wrong place is wrong.
constexpr size_t table_size = 1'048'573;
constexpr size_t rank_stride = 324'143;

size_t place_of(unsigned rank, size_t word) { return (rank * rank_stride + word) % table_size; }
size_t next_place(size_t place) { return place + 1 == table_size ? 0 : place + 1; }

float half_of(uint32_t word, size_t half) { return std::bit_cast<float>(word >> 16 * half << 16); }

}  // namespace

Inputs::Inputs(Contents contents, unsigned ranks) : table_(table_size) {
  fill_with(contents, std::as_writable_bytes(std::span(table_)), 1);
  if (contents == Contents::bf16) {
    sum_bf16(ranks);
  } else {
    sum_integers(ranks);
  }
}

void Inputs::sum_integers(unsigned ranks) {
  sums_.resize(table_size);
  for (unsigned rank = 0; rank < ranks; ++rank) {
    size_t place = place_of(rank, 0);
    for (uint32_t& sum : sums_) sum += table_[std::exchange(place, next_place(place))];
  }
}

// An addition is off by less than one unit in the last of 8 bits, so by 1/128 of its result.
void Inputs::sum_bf16(unsigned ranks) {
  const auto error = static_cast<float>(std::pow(1 + 1.0 / 128, ranks - 1) - 1);
  ranges_.resize(2 * table_size);
  for (unsigned rank = 0; rank < ranks; ++rank) {
    for (size_t i = 0; i < ranges_.size(); ++i) {
      const float term = half_of(table_[place_of(rank, i / 2)], i % 2);
      ranges_[i].least += term - error * std::abs(term);
      ranges_[i].most += term + error * std::abs(term);
    }
  }
}

void Inputs::fill(std::span<uint32_t> words, unsigned rank, size_t first) const {
  size_t place = place_of(rank, first);
  for (uint32_t& word : words) word = table_[std::exchange(place, next_place(place))];
}

bool Inputs::is_sum(uint32_t word, size_t place) const {
  if (!is_bf16()) return word == sums_[place];
  return ranges_[2 * place].holds(half_of(word, 0)) &&
         ranges_[2 * place + 1].holds(half_of(word, 1));
}

std::optional<size_t> Inputs::find_wrong(std::span<const uint32_t> words, Source source,
                                         size_t first) const {
  size_t place = place_of(source.value_or(0), first);
  for (size_t i = 0; i < words.size(); ++i, place = next_place(place)) {
    if (source ? words[i] != table_[place] : !is_sum(words[i], place)) return i;
  }
  return std::nullopt;
}

}  // namespace weft::bench
