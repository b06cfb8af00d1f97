// What the peer writes to the record stream. Its frames may come twice, or overtake one another.
#pragma once

#include <map>
#include <memory_resource>

#include "link/outbox.h"

namespace weft {

class Inbox {
 public:
  explicit Inbox(std::pmr::memory_resource& memory) : early_(&memory) {}

  uint64_t received() const { return received_; }
  // Whether a frame waits for an earlier one.
  bool has_gap() const { return !early_.empty(); }

  // Hands `read` each run of records that is now in order. False if the peer broke the window.
  template <class Read>
  bool accept(uint64_t offset, wire::Bytes bytes, Read read) {
    if (offset > received_) return bytes.empty() || hold(offset, bytes);
    deliver(offset, bytes, read);
    while (!early_.empty() && early_.begin()->first <= received_) {
      const auto held = early_.extract(early_.begin());
      held_ -= held.mapped().size();
      deliver(held.key(), held.mapped(), read);
    }
    return true;
  }

 private:
  template <class Read>
  void deliver(uint64_t offset, wire::Bytes bytes, Read& read) {
    if (offset + bytes.size() <= received_) return;
    const wire::Bytes fresh = bytes.subspan(received_ - offset);
    received_ += fresh.size();
    read(fresh);
  }

  [[gnu::noinline]] bool hold(uint64_t offset, wire::Bytes bytes) {
    // Each change of link may send the window again, cut differently.
    constexpr size_t most_held = 8 * Outbox::window;
    if (offset - received_ > most_held || held_ > most_held) return false;
    auto& held = early_[offset];
    if (bytes.size() > held.size()) {
      held_ += bytes.size() - held.size();
      held.assign(bytes.begin(), bytes.end());
    }
    return true;
  }

  uint64_t received_ = 0;
  std::pmr::map<uint64_t, std::pmr::vector<std::byte>> early_;
  size_t held_ = 0;
};

}  // namespace weft
