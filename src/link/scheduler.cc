#include "link/scheduler.h"

#include <algorithm>

#include "base/rounding.h"

namespace weft {
namespace {

// No link takes more than this ahead, so that each gets as much as it can move.
constexpr size_t most_load = 8 << 20;
constexpr size_t busy_load = 128 << 10;

// Where rails may differ, a link takes no more ahead than it is known to move in `most_lead_time`.
// What a slow one has taken holds up all the messages behind it.
constexpr Time most_lead_time = 200ms;
constexpr size_t least_load = 256 << 10;

// The time of a smaller load is mostly latency, and says nothing about the link's speed, unless
// the link is so slow that it takes `telling_time` even so.
constexpr size_t least_timed_load = 128 << 10;
constexpr Time telling_time = 50ms;
constexpr Time longest_tick = 25ms;

// A little unconfirmed data says only that the confirmation is being batched. Counting it would
// spread a light load over workers that have gone to sleep, and take ten times as long.
size_t backlog(const Link& link, size_t load) {
  constexpr size_t likely_delivered = 64 << 10;
  if (!link.has_worker()) return load;
  return std::max(link.bytes_out(), load - std::min(load, likely_delivered));
}

double pace_of(size_t bytes, Time time) {
  return static_cast<double>(time.count()) / static_cast<double>(bytes);
}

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
  const size_t length = std::max(std::min(chunk, usual_chunk), divide_up(size, wire::max_chunks));
  return std::min(round_up(length, wire::chunk_alignment), agreement_.largest_transfer);
}

// The link that should be done with `size` more bytes first.
Link* Scheduler::least_loaded(const std::vector<Link*>& candidates, size_t size) {
  if (candidates.size() == 1) return candidates[0]->takes_chunks() ? candidates[0] : nullptr;
  double fastest = 0;
  for (const Link* link : candidates) {
    const double pace = loads_[link->index()].pace;
    if (pace > 0 && link->up() && (fastest == 0 || pace < fastest)) fastest = pace;
  }
  Link* best = nullptr;
  double best_cost = 0;
  for (Link* link : candidates) {
    if (!link->takes_chunks()) continue;
    Load& load = loads_[link->index()];
    // One bad sample must not keep a link idle for ever.
    if (load.bytes == 0 && load.pace > fastest) load.pace *= 0.98;
    double pace = load.pace > 0 ? load.pace : fastest > 0 ? fastest : 1;
    // A chunk that is overdue says something before it arrives.
    if (load.timed != nullptr) {
      pace = std::max(
          pace, pace_of(load.timed_bytes, clock_.now() - load.timed_from_tick - longest_tick));
    }
    const double cost = static_cast<double>(backlog(*link, load.bytes) + size) * pace;
    if (best == nullptr || cost < best_cost) {
      best = link;
      best_cost = cost;
    }
  }
  return best;
}

bool Scheduler::is_full(const Load& load) const {
  if (load.bytes < least_load) return false;
  if (load.bytes >= most_load) return true;
  return links_.leads().size() > 1 &&
         (load.pace == 0 || load.pace > pace_of(load.bytes, most_lead_time));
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
  if (is_full(load) && !chunk.small && !chunk.receives()) return false;

  load.bytes += chunk.size;
  total_load_ += chunk.size;
  chunk.link = link;
  chunk.epoch = link->epoch();
  chunk.placed = true;
  // A receive may be posted long before its message is sent, so only a sender can time a link.
  if (links_.leads().size() > 1 && load.timed == nullptr && !chunk.receives() &&
      (load.bytes >= least_timed_load ||
       (!chunk.small && load.pace > pace_of(load.bytes, telling_time)))) {
    load.timed = &chunk;
    load.timed_bytes = load.bytes;
    load.timed_from = clock_.read_source();
    load.timed_from_tick = clock_.now();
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
  const double pace = pace_of(load.timed_bytes, clock_.read_source() - load.timed_from);
  load.pace = load.pace > 0 ? load.pace + (pace - load.pace) / 4 : pace;
}

}  // namespace weft
