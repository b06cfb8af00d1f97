// Names each operation for as long as the provider has it.
//
// Providers do complete an operation twice, or after its endpoint has closed. Were the context the
// operation's own address, such a completion would be taken for whatever uses that memory next. So
// each post gets a fresh name, and a name that is no longer in use is recognised.
//
// Most providers only hand the context back. There the name is a number that never repeats. Others
// write to it, so it has to be an address; there a name rests for `resting_slots` posts.
#pragma once

#include <utility>

#include "base/pages.h"
#include "nic/op.h"

namespace weft {

struct OpSlot {
  fi_context2 for_provider;
  Op* op;
  uintptr_t name;
  OpSlot* next_free;
};

// Its lane guards it.
class OpTable {
 public:
  explicit OpTable(bool names_are_addresses) : by_address_(names_are_addresses) {}

  // Null if the table is full.
  void* add(Op& op) {
    OpSlot* slot = first_free_;
    if (free_count_ > (by_address_ ? resting_slots : 0)) {
      first_free_ = slot->next_free;
      --free_count_;
    } else if (used_ < capacity) {
      slot = &slots()[used_];
      slot->name = by_address_ ? reinterpret_cast<uintptr_t>(slot) : capacity + used_;
      ++used_;
    } else {
      return nullptr;
    }
    slot->op = &op;
    op.slot = slot;
    return name_of(op);
  }

  bool empty() const { return free_count_ == used_; }
  static void* name_of(const Op& op) { return reinterpret_cast<void*>(op.slot->name); }

  // Null unless `context` is the name of an operation in the table.
  Op* find(const void* context) const {
    const auto name = reinterpret_cast<uintptr_t>(context);
    const size_t index = by_address_
                             ? (name - reinterpret_cast<uintptr_t>(slots())) / sizeof(OpSlot)
                             : name % capacity;
    return index < used_ && slots()[index].name == name ? slots()[index].op : nullptr;
  }

  void remove(Op& op) {
    OpSlot* slot = std::exchange(op.slot, nullptr);
    slot->op = nullptr;
    if (!by_address_) {
      slot->name += capacity;
      slot->next_free = std::exchange(first_free_, slot);
    } else {
      (free_count_ == 0 ? first_free_ : last_free_->next_free) = slot;
      last_free_ = slot;
    }
    ++free_count_;
  }

  static constexpr size_t resting_slots = 16384;

 private:
  static constexpr size_t capacity = 1 << 20;

  OpSlot* slots() const { return reinterpret_cast<OpSlot*>(pages_.data()); }

  const bool by_address_;
  Pages pages_{capacity * sizeof(OpSlot)};
  size_t used_ = 0;
  size_t free_count_ = 0;
  OpSlot* first_free_ = nullptr;
  OpSlot* last_free_ = nullptr;
};

}  // namespace weft
