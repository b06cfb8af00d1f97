#include "link/scheduler.h"

#include <algorithm>

namespace weft {
namespace {

// Where there is a choice of links, a long message is dealt out in pieces of this size, and no link
// takes more than `most_load` ahead, so that each gets as much as it can move.
constexpr size_t usual_chunk = 1 << 20;
constexpr size_t most_load = 8 << 20;
constexpr size_t busy_load = 128 << 10;

// The time of a smaller load is mostly latency, and says nothing about the link's speed.
constexpr size_t least_timed_load = 128 << 10;

// A little unconfirmed data says only that the confirmation is being batched. Counting it would
// spread a light load over workers that have gone to sleep, and take ten times as long.
size_t backlog(const Link& link, size_t load) {
  constexpr size_t likely_delivered = 64 << 10;
  if (!link.has_worker()) return load;
  return std::max(link.bytes_out(), load - std::min(load, likely_delivered));
}

size_t divide_up(size_t a, size_t b) { return (a + b - 1) / b; }

// The most pieces, up to `most`, with which a few messages load all `ways` alike.
size_t even_share(size_t ways, size_t most) {
  return divide_up(ways, divide_up(ways, std::max<size_t>(most, 1)));
}

}  // namespace

[[gnu::noinline]] size_t Scheduler::stripe(size_t size, size_t ways) const {
  // Small pieces shorten one message, but cost more than they gain once the links are busy. A NIC
  // moves them so fast that they never gain.
  const bool worth_small = tuning_.cpu_copies && total_load_ < ways * busy_load;
  const size_t smallest = tuning_.stripe_min * (worth_small ? 1 : 4);
  const size_t chunk = divide_up(size, even_share(ways, size / smallest));
  return std::max(std::min(chunk, usual_chunk), divide_up(size, wire::max_chunks));
}

// The link that should be done with `size` more bytes first.
Link* Scheduler::least_loaded(const std::vector<Link*>& candidates, size_t size) {
  if (candidates.size() == 1) return candidates[0]->takes_chunks() ? candidates[0] : nullptr;
  Link* best = nullptr;
  double best_cost = 0;
  for (Link* link : candidates) {
    if (!link->takes_chunks()) continue;
    Load& load = loads_[link->index()];
    // One bad sample must not keep a link idle for ever.
    if (load.bytes == 0 && load.pace > usual_pace_) load.pace *= 0.98;
    const double cost = static_cast<double>(backlog(*link, load.bytes) + size) *
                        (load.pace > 0 ? load.pace : usual_pace_);
    if (best == nullptr || cost < best_cost) {
      best = link;
      best_cost = cost;
    }
  }
  return best;
}

Link* Scheduler::choose_link(const Chunk& chunk) {
  Link* lead = least_loaded(links_.leads(), chunk.size);
  if (!tuning_.cpu_copies) return lead;
  // Handing a small message to a worker would take longer than sending it, unless many come at
  // once.
  if (chunk.small &&
      (lead == nullptr || loads_[lead->index()].bytes + chunk.size <= tuning_.inline_max)) {
    return lead;
  }
  links_.want_bulk();
  Link* bulk = least_loaded(links_.bulk(), chunk.size);
  return bulk != nullptr ? bulk : lead;
}

bool Scheduler::try_place(Chunk& chunk) {
  Link* link = choose_link(chunk);
  if (link == nullptr) return false;
  Load& load = loads_[link->index()];
  // A receive that is held back could be the very one that the others wait for.
  if (load.bytes >= most_load && !chunk.small && !chunk.receives()) return false;

  load.bytes += chunk.size;
  total_load_ += chunk.size;
  chunk.link = link;
  chunk.epoch = link->epoch();
  chunk.placed = true;
  // A receive may be posted long before its message is sent, so only a sender can time a link.
  if (links_.leads().size() > 1 && load.timed == nullptr && load.bytes >= least_timed_load &&
      !chunk.receives()) {
    load.timed = &chunk;
    load.timed_bytes = load.bytes;
    load.timed_from = clock_.read_source();
  }
  chunk.owner.launch(chunk);
  return true;
}

void Scheduler::release(Chunk& chunk, bool arrived) {
  List<Chunk, OnLink>::remove(chunk);
  if (!std::exchange(chunk.placed, false)) return;
  Load& load = loads_[chunk.link->index()];
  load.bytes -= chunk.size;
  total_load_ -= chunk.size;
  if (load.timed != &chunk) return;
  load.timed = nullptr;
  if (!arrived) return;
  const Time taken = clock_.read_source() - load.timed_from;
  const double pace = static_cast<double>(taken.count()) / static_cast<double>(load.timed_bytes);
  load.pace = load.pace > 0 ? load.pace + (pace - load.pace) / 4 : pace;
  // It follows the fastest link at once, and rises only slowly.
  usual_pace_ = std::min(load.pace, usual_pace_ * 1.25);
}

}  // namespace weft
