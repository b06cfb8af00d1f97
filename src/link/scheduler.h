// Cuts transfers into chunks, gives each chunk a link, and keeps count of every link's load.
#pragma once

#include "link/links.h"

namespace weft {

// Where there is a choice of links, a long message is dealt out in pieces of this size.
inline constexpr size_t usual_chunk = 1 << 20;

// The device's lock guards it.
class Scheduler {
 public:
  Scheduler(Links& links, const Tuning& tuning, const Agreement& agreement, const AwakeClock& clock)
      : links_(links), tuning_(tuning), agreement_(agreement), clock_(clock) {}

  // How long the chunks had best be at most, when `size` bytes are cut.
  size_t chunk_size(size_t size) const {
    const size_t ways = std::max(links_.bulk().size(), links_.leads().size());
    return ways > 1 && size > tuning_.inline_max ? stripe(size, ways) : agreement_.largest_transfer;
  }

  // The chunk's owner is told to launch it, now or when a link has room.
  void place(Chunk& chunk) {
    chunk.link = nullptr;
    if (!(queue_.empty() || chunk.small) || !try_place(chunk)) queue_.push_back(chunk);
  }
  bool has_queue() const { return !queue_.empty(); }
  bool is_idle() const { return queue_.empty() && total_load_ == 0; }
  // Call it when a link may have gained room.
  void resume() {
    while (!queue_.empty() && try_place(queue_.front())) {
    }
  }
  // Takes a chunk out of the queue, or off its link.
  void release(Chunk& chunk, bool arrived);
  // What was known of the link's speed no longer holds.
  void forget_speed(const Link& link) { loads_[link.index()].pace = 0; }

 private:
  struct Load {
    size_t bytes = 0;
    double pace = 0;  // nanoseconds a byte, where rails may differ; 0 until it is measured
    // The one chunk that is being timed.
    const Chunk* timed = nullptr;
    size_t timed_bytes = 0;  // its own and those ahead of it
    Time timed_from{};
    Time timed_from_tick{};  // the same on the coarse clock, which is cheaper to read
  };

  size_t stripe(size_t size, size_t ways) const;
  bool is_full(const Load& load) const;
  bool try_place(Chunk& chunk);
  Link* choose_link(const Chunk& chunk);
  Link* least_loaded(const std::vector<Link*>& candidates, size_t size);

  Links& links_;
  const Tuning& tuning_;
  const Agreement& agreement_;
  const AwakeClock& clock_;
  List<Chunk, OnLink> queue_;
  size_t total_load_ = 0;
  std::array<Load, wire::max_links> loads_;
};

}  // namespace weft
