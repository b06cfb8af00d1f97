#include "transport/terms.h"

#include <algorithm>
#include <climits>

#include "base/status.h"

namespace weft {
namespace {

using wire::Offer;

bool agree_on_tagged(const Offer& a, const Offer& b) {
  const unsigned common = a.carriers & b.carriers & (Offer::write | Offer::tagged);
  if (common == 0) throw Error(Status::invalid_usage, "the two ends have no carrier in common");
  for (const int wish : {a.forced | b.forced, a.preferred | b.preferred}) {
    if ((wish & common) != 0) return (wish & common & Offer::tagged) != 0;
  }
  return common == Offer::tagged;
}

bool on_one_subnet(const Offer::Rail& a, const Offer::Rail& b) {
  return a.address.shares_prefix(b.address, std::min({a.prefix_bits, b.prefix_bits, uint8_t{128}}));
}

// Gives every rail a partner, the least used of those that it can reach. Where no two rails share
// a subnet the network is a routed one, and any rail can reach any other.
std::vector<RailPair> pair_rails(const Offer& a, const Offer& b) {
  std::vector<RailPair> candidates;
  for (const bool routed : {false, true}) {
    if (!candidates.empty()) break;
    for (unsigned i = 0; i < a.rail_count; ++i) {
      for (unsigned j = 0; j < b.rail_count; ++j) {
        if (routed || on_one_subnet(a.rails[i], b.rails[j])) candidates.push_back({i, j});
      }
    }
  }
  std::array<unsigned, wire::max_rails> uses_a{};
  std::array<unsigned, wire::max_rails> uses_b{};
  std::vector<RailPair> pairs;
  for (unsigned most = 0; most < wire::max_rails; ++most) {
    for (const RailPair& pair : candidates) {
      unsigned& used_a = uses_a[pair.ours];
      unsigned& used_b = uses_b[pair.theirs];
      if (std::min(used_a, used_b) > 0 || std::max(used_a, used_b) > most) continue;
      ++used_a;
      ++used_b;
      pairs.push_back(pair);
    }
  }
  return pairs;
}

}  // namespace

size_t largest_message(size_t largest_transfer) {
  const size_t chunk = largest_transfer / wire::chunk_alignment * wire::chunk_alignment;
  return std::min<size_t>(std::min<size_t>(chunk, INT_MAX) * wire::max_chunks, INT_MAX);
}

Terms agree(const Offer& ours, const Offer& theirs, bool leader, bool streams) {
  if (theirs.rail_count == 0 || theirs.rail_count > wire::max_rails ||
      theirs.frame_size < smallest_frame || theirs.largest_transfer < smallest_frame) {
    throw Error(Status::remote_error, "its offer is malformed");
  }
  Terms terms;
  terms.tagged = agree_on_tagged(ours, theirs);
  terms.wide_stamps = (ours.carriers & theirs.carriers & Offer::wide_stamps) != 0;
  terms.leader = leader;
  terms.frame_size = std::min(ours.frame_size, theirs.frame_size);
  terms.eager_max =
      std::min<size_t>({ours.eager_max, theirs.eager_max, terms.frame_size - eager_overhead});
  terms.largest_transfer = std::min(ours.largest_transfer, theirs.largest_transfer) /
                           wire::chunk_alignment * wire::chunk_alignment;
  terms.largest_message = largest_message(terms.largest_transfer);
  terms.their_rails = theirs.rail_count;

  terms.pairs = leader ? pair_rails(ours, theirs) : pair_rails(theirs, ours);
  const unsigned most_bulk_links = wire::max_links / terms.pairs.size() - 1;
  for (RailPair& pair : terms.pairs) {
    if (!leader) std::swap(pair.ours, pair.theirs);
    const unsigned workers =
        std::max(ours.rails[pair.ours].workers, theirs.rails[pair.theirs].workers);
    if (!streams) continue;
    // A socket is locked during a copy. Where one thread makes them all, the two ends would take
    // turns.
    pair.one_way = workers == 0 && most_bulk_links >= 2;
    pair.bulk_links = pair.one_way ? 2 : std::clamp(workers, 1U, most_bulk_links);
  }
  return terms;
}

}  // namespace weft
