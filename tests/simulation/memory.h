// A simulated application's memory. All of it stays registered, so nothing but the protocol keeps a
// NIC from a buffer that has been given back.
#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include "simulation/dice.h"

namespace weft::sim {

// Each byte of a transfer depends on its name and its place. Half of the transfers can be
// compressed, since every other byte of theirs has one of four values.
inline std::byte pattern(uint64_t name, size_t place) {
  const int shift = (name & place & 1) != 0 ? 61 : 56;
  return std::byte((name * 0x9e3779b97f4a7c15 + place * 0x0101010101010101 * 167) >> shift | 1);
}

inline void fill(std::span<std::byte> bytes, uint64_t name) {
  for (size_t i = 0; i < bytes.size(); ++i) bytes[i] = pattern(name, i);
}

inline bool holds(std::span<const std::byte> bytes, uint64_t name) {
  bool all = true;
  for (size_t i = 0; i < bytes.size(); ++i) all &= bytes[i] == pattern(name, i);
  return all;
}

inline bool is_blank(std::span<const std::byte> bytes) {
  return std::ranges::count(bytes, std::byte{0}) == std::ssize(bytes);
}

class Arena {
 public:
  static constexpr size_t slot_size = 2560;
  static constexpr size_t slots = 64;

  std::span<std::byte> bytes() { return bytes_; }
  size_t free_slots() const { return std::ranges::count(lent_, false); }

  // The lowest free slot, so that memory is used again at once.
  std::span<std::byte> lend(size_t size) {
    const size_t slot = std::ranges::find(lent_, false) - lent_.begin();
    lent_.at(slot) = true;
    const auto whole = bytes().subspan(slot * slot_size, slot_size);
    require(is_blank(whole), "a buffer was written after its release");
    return whole.first(size);
  }

  void take_back(std::span<std::byte> buffer) {
    std::ranges::fill(buffer, std::byte{0});
    lent_.at((buffer.data() - bytes_.data()) / slot_size) = false;
  }

  void on_touch(std::span<const std::byte> touched) const {
    const size_t offset =
        reinterpret_cast<uintptr_t>(touched.data()) - reinterpret_cast<uintptr_t>(bytes_.data());
    require(touched.empty() || offset >= bytes_.size() || lent_[offset / slot_size],
            "a NIC touched a buffer after its release");
  }

 private:
  std::vector<std::byte> bytes_ = std::vector<std::byte>(slots * slot_size);
  std::array<bool, slots> lent_{};
};

}  // namespace weft::sim
