// What two devices agree on. Each end derives the same terms from the two offers.
#pragma once

#include <vector>

#include "transport/wire.h"

namespace weft {

// A rail of ours joined to one of the peer's. It fails and returns as a whole.
struct RailPair {
  unsigned ours = 0;
  unsigned theirs = 0;
  unsigned bulk_links = 0;  // besides the link for frames, which otherwise carries chunks too
  bool one_way = false;     // there are two, and each end places chunks on one
};

struct Terms {
  bool tagged = false;
  bool wide_stamps = false;
  bool leader = false;  // this end speaks first on a new link
  size_t frame_size = 0;
  size_t eager_max = 0;  // Write carrier only
  size_t largest_transfer = 0;
  size_t largest_message = 0;
  unsigned their_rails = 0;
  std::vector<RailPair> pairs;

  bool goes_eagerly(size_t size) const { return !tagged && size <= eager_max; }
  bool is_written(size_t size) const { return !tagged && size > eager_max; }
};

// What a frame needs besides the message.
inline constexpr size_t eager_overhead =
    sizeof(wire::Frame) + sizeof(wire::Head) + sizeof(wire::Eager);
inline constexpr size_t smallest_frame = 256;

size_t largest_message(size_t largest_transfer);

// `streams` is the provider's quirk. Throws when the offers have nothing in common.
Terms agree(const wire::Offer& ours, const wire::Offer& theirs, bool leader, bool streams);

}  // namespace weft
