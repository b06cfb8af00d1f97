// What a process waits for. The transport samples it at each timer tick, so that the data path pays
// nothing.
#pragma once

#include <array>
#include <cstdint>
#include <string>

#include "base/clock.h"
#include "report/identity.h"

namespace weft {

// What one peer is awaited for at one moment. Several may hold at once.
struct Awaited {
  bool receive = false;  // we have a message for it, and it has posted no receive
  bool data = false;     // we have posted a receive, and its message has not arrived
  bool wire = false;     // bytes for it are queued or in flight

  bool any() const { return receive || data || wire; }
  // Like "receive,data".
  std::string text() const;
  static Awaited from_text(std::string_view text);
};

// The time spent waiting for one peer.
struct Waits {
  Time receive{};
  Time data{};
  Time wire{};
  Time any{};  // less than their sum where they overlap
  Awaited now;
  Time unmoved{};  // how long it has been awaited with no message finished either way

  // `elapsed` is the time since the last sample, and `moved` says whether a message to or from the
  // peer has finished in it. A long wait goes to the flight recorder when it ends.
  void sample(const Identity& peer, Time elapsed, Awaited awaited, bool moved);
};

// How long messages took, from `isend` until they were done.
struct Histogram {
  static constexpr size_t buckets = 11;
  // 16 us, 64 us and so on up to 4.2 s. The last bucket has no limit.
  static constexpr Time limit(size_t bucket) { return 16us * (1 << 2 * bucket); }

  std::array<uint64_t, buckets> counts{};
  Time sum{};

  void add(Time time);
  Histogram& operator+=(const Histogram& more);
};

}  // namespace weft
