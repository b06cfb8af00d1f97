// A device's listeners, by the token in their handles.
#pragma once

#include <list>
#include <optional>
#include <string>
#include <unordered_map>

#include "base/clock.h"

namespace weft {

class Receiver;

struct Listener {
  static constexpr size_t backlog = 1 << 16;

  uint64_t context = 0;
  std::list<Receiver*> arrivals;  // connected, and not yet accepted
  std::string refusal;            // why a caller was turned away, which fails `accept` too
  std::optional<Time> awaited_since;
  bool reported = false;
};

using Listeners = std::unordered_map<uint64_t, Listener>;

}  // namespace weft
