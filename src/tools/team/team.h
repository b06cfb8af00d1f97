// The processes of one check or benchmark. They talk through one of their number, the hub, over
// plain sockets, so that they agree on what happened even when the plugin has failed.
#pragma once

#include <cstring>
#include <type_traits>
#include <vector>

#include "tools/timed_socket.h"

namespace weft {

class Team {
 public:
  // `sockets` has an entry for each rank: the hub's to all who came, another's to the hub alone.
  Team(size_t rank, size_t hub, std::vector<std::optional<TimedSocket>> sockets)
      : rank_(rank), hub_(hub), sockets_(std::move(sockets)) {}

  size_t rank() const { return rank_; }
  size_t size() const { return sockets_.size(); }
  size_t hub() const { return hub_; }
  bool is_hub() const { return rank_ == hub_; }

  // Gives every rank what each has said. A rank that keeps the hub waiting for longer than
  // `patience` is left out, now and from then on. Throws if the hub is lost.
  std::vector<std::optional<std::string>> exchange(std::string_view mine,
                                                   SteadyClock::duration patience);

  // The same, but only the hub learns what was said, and the others do not wait for it.
  std::vector<std::optional<std::string>> gather(std::string_view mine,
                                                 SteadyClock::duration patience);

  // `exchange` for arrays of plain data. A rank that is left out has an empty one.
  template <class Item>
  std::vector<std::vector<Item>> exchange(const std::vector<Item>& mine,
                                          SteadyClock::duration patience) {
    static_assert(std::is_trivially_copyable_v<Item>);
    const std::string_view bytes(reinterpret_cast<const char*>(mine.data()),
                                 mine.size() * sizeof(Item));
    std::vector<std::vector<Item>> all;
    for (const std::optional<std::string>& said : exchange(bytes, patience)) {
      std::vector<Item>& items = all.emplace_back(said ? said->size() / sizeof(Item) : 0);
      if (!items.empty()) std::memcpy(items.data(), said->data(), items.size() * sizeof(Item));
    }
    return all;
  }

  // Waits for everyone, and throws if a rank is left out.
  void barrier(SteadyClock::duration patience);

 private:
  std::string relay(std::string_view mine, SteadyClock::duration patience);
  std::string ask_hub(std::string_view mine, SteadyClock::duration patience);

  size_t rank_;
  size_t hub_;
  std::vector<std::optional<TimedSocket>> sockets_;
};

}  // namespace weft
