#include "transport/dispatcher.h"

#include <algorithm>

#include "transport/session.h"

namespace weft {
namespace {

// Where there is a choice of links, a long message is dealt out in pieces of this size, and no link
// takes more than `most_load` ahead, so that each gets as much as it can move.
constexpr size_t usual_chunk = 1 << 20;
constexpr size_t most_load = 8 << 20;
constexpr size_t busy_load = 128 << 10;

// A little unconfirmed data says only that the confirmation is waiting for company. Counting it
// would spread a light load over workers that have gone to sleep, and take ten times as long.
size_t backlog(const Link& link) {
  constexpr size_t likely_delivered = 64 << 10;
  if (!link.lane().has_worker()) return link.load;
  return std::max(link.bytes_out(), link.load - std::min(link.load, likely_delivered));
}

size_t divide_up(size_t a, size_t b) { return (a + b - 1) / b; }

// The most pieces, up to `most`, with which a few messages load all `ways` alike.
size_t even_share(size_t ways, size_t most) {
  return divide_up(ways, divide_up(ways, std::max<size_t>(most, 1)));
}

}  // namespace

size_t Dispatcher::chunk_size(size_t size) const {
  const Tuning& tuning = session_.resources().tuning;
  const size_t ways = std::max(links_.bulk().size(), links_.leads().size());
  size_t chunk = size;
  if (ways > 1 && size > tuning.inline_max) {
    // Small pieces shorten one message, but cost more than they gain once the links are busy.
    const size_t smallest = tuning.stripe_min * (load_ < ways * busy_load ? 1 : 4);
    chunk = divide_up(size, even_share(ways, size / smallest));
    chunk = std::max(std::min(chunk, usual_chunk), divide_up(size, wire::max_chunks));
  }
  chunk = divide_up(std::max<size_t>(chunk, 1), wire::chunk_alignment) * wire::chunk_alignment;
  return std::min(chunk, session_.terms().largest_transfer);
}

// Handing a small message to a worker would take longer than sending it.
bool Dispatcher::is_small(const Chunk& chunk) const {
  const size_t whole = chunk.send != nullptr ? chunk.send->size : chunk.part->room;
  return whole <= session_.resources().tuning.inline_max;
}

// A lone exchange, one send and one receive, is quickest on the thread that is already there.
bool Dispatcher::is_worth_a_worker(size_t size) const {
  const Resources& resources = session_.resources();
  return size > resources.tuning.inline_max / 2 && resources.tuning.workers > 0 &&
         resources.open_requests > 2;
}

// A receive may be posted long before its message is sent, so only a sender can time a link.
bool Dispatcher::measures() const { return links_.leads().size() > 1 && !session_.terms().tagged; }

void Dispatcher::place(Chunk& chunk) {
  chunk.link = nullptr;
  if ((queue_.empty() || is_small(chunk)) && try_place(chunk)) return;
  queue_.push_back(chunk);
}

void Dispatcher::resume() {
  while (!queue_.empty() && try_place(queue_.front())) {
  }
}

// The link that should be done with `size` more bytes first.
Link* Dispatcher::least_loaded(const std::vector<Link*>& candidates, size_t size) const {
  Link* best = nullptr;
  double best_cost = 0;
  for (Link* link : candidates) {
    if (!link->takes_chunks()) continue;
    const double cost = static_cast<double>(backlog(*link) + size) * link->pace;
    // One bad sample must not keep a link idle for ever.
    if (link->load == 0 && measures()) link->pace *= 0.98;
    if (best == nullptr || cost < best_cost) {
      best = link;
      best_cost = cost;
    }
  }
  return best;
}

bool Dispatcher::try_place(Chunk& chunk) {
  const bool small = is_small(chunk);
  Link* link = least_loaded(links_.leads(), chunk.size);
  // Many small messages at once are bulk too.
  if (!small || is_worth_a_worker(chunk.size) ||
      (link != nullptr && link->load + chunk.size > session_.resources().tuning.inline_max)) {
    links_.want_bulk();
    if (Link* bulk = least_loaded(links_.bulk(), chunk.size)) link = bulk;
  }
  // A receive that is held back could be the very one that the others wait for.
  if (link == nullptr || (!small && chunk.send != nullptr && link->load >= most_load)) return false;

  link->load += chunk.size;
  load_ += chunk.size;
  chunk.link = link;
  chunk.epoch = link->epoch();
  if (measures()) {
    chunk.launched_at = SteadyClock::now();
    chunk.load_at_launch = link->load;
  }
  session_.carrier().launch(chunk);
  return true;
}

void Dispatcher::release(Chunk& chunk, bool arrived) {
  List<Chunk, OnLink>::remove(chunk);
  Link* link = chunk.link;
  const bool was_placed = (chunk.part != nullptr) == session_.terms().tagged;
  if (link == nullptr || !was_placed) return;
  link->load -= chunk.size;
  load_ -= chunk.size;
  if (arrived && measures() && chunk.size > 0) {
    const Time taken = SteadyClock::now() - chunk.launched_at;
    const double pace =
        static_cast<double>(taken.count()) / static_cast<double>(chunk.load_at_launch);
    link->pace += (pace - link->pace) / 4;
  }
}

}  // namespace weft
