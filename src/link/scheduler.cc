#include "link/scheduler.h"

#include <algorithm>

#include "base/rounding.h"

namespace weft {
namespace {

// No link takes more than this ahead, so that each gets as much as it can move.
constexpr size_t most_load = 8 << 20;
constexpr size_t busy_load = 128 << 10;
// A path takes no more ahead than it moves in `most_lead_time`, or else `least_load`. What a slow
// one has taken holds up all the messages behind it, and overflows the queues on its way.
constexpr Time most_lead_time = 200ms;
constexpr size_t least_load = 256 << 10;

constexpr Time shortest_chunk_time = 10us;

// With its header, so much fits into one of the large packets that Linux passes through its queues,
// at any usual MTU. Flows take turns on the wire by the packet. A chunk that is a little longer
// costs a second packet, and has to wait a whole turn for it.
constexpr size_t large_packet = 60 << 10;
// A parcel's chunk is one such packet longer for so much load, up to the second number.
constexpr size_t load_for_a_packet = 1 << 20;
constexpr size_t most_packets = 4;

// No answer is worth more than this. It is two ticks of the clock, of which the first may come at
// any moment.
constexpr Time longest_wait = 40ms;
// A message leaves as soon as its grant has come. After a confirmation, the GPU has yet to fill the
// buffer again.
constexpr Time grant_margin = 50us;
constexpr Time confirmation_margin = 250us;

// A little unconfirmed data says only that the confirmation is being batched. Counting it would
// spread a light load over workers that have gone to sleep, and take ten times as long.
size_t backlog(const Link* link) {
  constexpr size_t likely_delivered = 64 << 10;
  const size_t load = link->ledger().unconfirmed_bytes();
  return std::max(link->ledger().bytes_with_lane(), load - std::min(load, likely_delivered));
}

// The most pieces, up to `most`, with which a few messages load all `ways` alike.
size_t even_share(size_t ways, size_t most) {
  return divide_up(ways, divide_up(ways, std::max<size_t>(most, 1)));
}

}  // namespace

size_t Scheduler::load() const {
  size_t load = 0;
  for (const Link* lead : links_.leads()) load += lead->path().estimate.load();
  return load;
}

// With chunks of half the usual length an idle wire starts sooner, and less is left to copy after
// the last byte. That is worth the calls only where the wire is much slower than they are, and
// where other peers do not take turns on it.
bool Scheduler::favours_short_chunks() const {
  return agreement_.has_bulk_links && !bulk_.on_workers() &&
         std::ranges::all_of(links_.leads(), [&](const Link* lead) {
           const PathEstimate& estimate = lead->path().estimate;
           return !estimate.is_near() && estimate.load() < busy_load &&
                  lead->path().rail.last_sender() == this &&
                  estimate.bytes_in(shortest_chunk_time) < tuning_.stripe_min / 2;
         });
}

[[gnu::noinline]] size_t Scheduler::stripe(size_t size) const {
  size_t ways = 0;
  for (const Link* lead : links_.leads()) ways += std::max<size_t>(lead->path().flows.size(), 1);
  // Small pieces shorten one message, but cost more than they gain once the links are busy. A NIC
  // moves them so fast that they never gain.
  const bool worth_small = agreement_.has_bulk_links && load() < ways * busy_load;
  const size_t smallest =
      favours_short_chunks() ? tuning_.stripe_min / 2 : tuning_.stripe_min * (worth_small ? 1 : 4);
  size_t chunk = divide_up(size, even_share(std::max<size_t>(ways, 1), size / smallest));
  // Workers need equal shares more than they need whole packets.
  if (agreement_.has_bulk_links && !bulk_.on_workers() && chunk > large_packet) {
    chunk -= chunk % large_packet;
  }
  const size_t length = std::max(std::min(chunk, usual_chunk), divide_up(size, wire::max_chunks));
  return std::min(round_up(length, wire::chunk_alignment), agreement_.largest_transfer);
}

// The shorter the chunks are, the less the copy of the last one adds. Behind much other data, that
// matters less than the number of calls.
size_t Scheduler::parcel_chunk_size(size_t size) const {
  const size_t packet = std::min(large_packet, agreement_.frame_size);
  const size_t packets = std::min(load() / load_for_a_packet, most_packets);
  const size_t chunk = packets > 1
                           ? packets * packet
                           : std::min(chunk_size(size), packet / (favours_short_chunks() ? 2 : 1));
  const size_t length = std::max(chunk, divide_up(size, wire::max_chunks));
  return std::min(round_up(length, wire::chunk_alignment), agreement_.largest_transfer);
}

// While a path has enough else to do for a round trip and a little more, an answer costs no time. A
// transfer's own chunks do not count, since they cross side by side and are confirmed together.
bool Scheduler::gains_by_copying(Answer answer, size_t size, Time waits_since) const {
  const Time margin = answer == Answer::grant ? grant_margin : confirmation_margin;
  const size_t own_load = answer == Answer::grant ? 0 : size;
  return clock_.now() - waits_since > longest_wait ||
         std::ranges::any_of(links_.leads(), [&](const Link* lead) {
           const PathEstimate& estimate = lead->path().estimate;
           return estimate.favours_copying(size) &&
                  estimate.load() <=
                      own_load + estimate.bytes_in(estimate.round_trip() * 5 / 4 + margin);
         });
}

// That of the path which should be done with the chunk first.
Link* Scheduler::choose_lead(const Chunk& chunk) {
  const std::vector<Link*>& leads = links_.leads();
  if (leads.size() == 1) return leads[0]->takes_chunks() ? leads[0] : nullptr;
  double fastest = 0;
  for (const Link* lead : leads) {
    const double pace = lead->path().estimate.pace();
    if (pace > 0 && lead->up() && (fastest == 0 || pace < fastest)) fastest = pace;
  }
  Link* best = nullptr;
  double best_cost = 0;
  for (Link* lead : leads) {
    if (!lead->takes_chunks()) continue;
    PathEstimate& estimate = lead->path().estimate;
    if (estimate.load() == 0 && estimate.pace() > fastest) estimate.fade();
    const double assumed = estimate.pace() > 0 ? 0 : fastest > 0 ? fastest : 1;
    const size_t load = chunk.receives() ? lead->ledger().expected_bytes() : estimate.load();
    const double cost =
        static_cast<double>(load + chunk.size) * std::max(estimate.present_pace(), assumed);
    if (best == nullptr || cost < best_cost) {
      best = lead;
      best_cost = cost;
    }
  }
  return best;
}

// Null if the chunk had better wait for a bulk link.
[[gnu::noinline]] Link* Scheduler::choose_flow(const Path& path, const Chunk& chunk) {
  // Handing a small message to a worker would take longer than sending it, unless many come at
  // once.
  const size_t on_lead = path.lead->ledger().unconfirmed_bytes();
  if (chunk.small && on_lead + chunk.size <= tuning_.inline_max) return path.lead;
  bulk_.want(clock_.now());
  Link* best = nullptr;
  for (Link* flow : path.flows) {
    if (flow->takes_chunks() && (best == nullptr || backlog(flow) < backlog(best))) best = flow;
  }
  if (best != nullptr) return best;
  // Frames wait behind whatever the lead has taken.
  const bool flows_are_coming =
      path.flows.empty() || std::ranges::any_of(path.flows, &Link::active);
  return flows_are_coming && on_lead >= least_load && !chunk.small ? nullptr : path.lead;
}

// A lone path is judged without its latency. Otherwise a run of small messages on a long one would
// hold back the large message that follows.
bool Scheduler::is_full(const Path& path) const {
  const PathEstimate& estimate = path.estimate;
  if (estimate.load() < least_load) return false;
  if (estimate.load() >= most_load * std::max<size_t>(path.flows.size(), 1)) return true;
  const bool alone = links_.leads().size() == 1;
  double pace = alone ? estimate.queueing_pace() : estimate.pace();
  if (estimate.pace() == 0) {
    if (!alone) return true;
    pace = estimate.present_pace();
  }
  const Time lead_time = most_lead_time + 2 * estimate.round_trip();
  return pace * static_cast<double>(estimate.load()) > static_cast<double>(lead_time.count());
}

bool Scheduler::try_place(Chunk& chunk) {
  Link* link = choose_lead(chunk);
  // A receive that is held back could be the very one that the others wait for.
  if (link == nullptr || (is_full(link->path()) && !chunk.small && !chunk.receives())) return false;
  if (link->path().pair.bulk_links() > 0) {
    link->path().rail.note_sender(this);
    link = choose_flow(link->path(), chunk);
  }
  if (link == nullptr) return false;
  chunk.link = link;
  chunk.epoch = link->epoch();
  chunk.owner.launch(chunk);
  return true;
}

}  // namespace weft
