#include "parcel/copies.h"

namespace weft {

bool Copies::take(Block& block, KeptCopy& copy, size_t size) const {
  if (!block.area.take(copy, size, peer_.now())) return false;
  copy.data = block.pages.data() + copy.offset;
  return true;
}

// Each new block at least doubles what the peer has.
bool Copies::reserve(KeptCopy& copy, size_t size) {
  if (stopped_) return false;
  size_t held = 0;
  for (auto& block : blocks_) {
    if (block && take(*block, copy, size)) return true;
    held += block ? block->area.size() : 0;
  }
  auto* const unused = std::ranges::find(blocks_, false, &std::optional<Block>::has_value);
  if (unused == blocks_.end()) return false;
  const size_t least = least_area(peer_.agreement());
  MemoryBudget::Share share = peer_.resources().copies.take(
      std::max(size, least), std::max({2 * size, held, 4 * least, peer_.window()}), held);
  if (share.size() == 0) return false;
  try {
    return take(unused->emplace(std::move(share), peer_.now()), copy, size);
  } catch (const Error&) {
    return false;  // there is no address space for it, and the send can as well wait
  }
}

bool Copies::empty() const {
  return std::ranges::all_of(blocks_, [](auto& block) { return !block || block->area.is_empty(); });
}

void Copies::free_idle(Time now) {
  for (auto& block : blocks_) {
    if (block && block->area.is_idle(now)) block.reset();
  }
}

}  // namespace weft
