#include "wire/agreement.h"

#include <algorithm>
#include <climits>
#include <tuple>

#include "base/status.h"

namespace weft {
namespace {

using wire::Offer;

bool agree_on_tagged(const Offer& a, const Offer& b) {
  const unsigned common = a.abilities & b.abilities & (Offer::write | Offer::tagged);
  if (common == 0) throw Error(Status::invalid_usage, "the two ends have no carrier in common");
  for (const int wish : {a.forced | b.forced, a.preferred | b.preferred}) {
    if ((wish & common) != 0) return (wish & common & Offer::tagged) != 0;
  }
  return common == Offer::tagged;
}

bool on_one_subnet(const Offer::Rail& one, const Offer::Rail& other) {
  const Offer::Place& a = one.facing(other);
  const Offer::Place& b = other.facing(one);
  return a.address.shares_prefix(b.address, std::min({a.prefix_bits, b.prefix_bits, uint8_t{128}}));
}

size_t count_on_subnet(const Offer& offer, const Offer::Rail& rail) {
  return std::ranges::count_if(
      std::span(offer.rails).first(offer.rail_count),
      [&](const Offer::Rail& other) { return on_one_subnet(other, rail); });
}

// Every pair of rails, the likeliest to work first. Addresses only order them: a trial decides.
std::vector<RailPair> rank_pairs(const Offer& a, const Offer& b, bool one_host) {
  std::vector<RailPair> pairs;
  const auto standby_ends = [&](const RailPair& pair) {
    return int{pair.ours + a.standby_count >= a.rail_count} +
           int{pair.theirs + b.standby_count >= b.rail_count};
  };
  for (unsigned i = 0; i < a.rail_count; ++i) {
    for (unsigned j = 0; j < b.rail_count; ++j) {
      RailPair& pair = pairs.emplace_back(RailPair{i, j});
      pair.standby = standby_ends(pair) > 0;
      const auto& [ours, prefix_bits] = a.rails[i].facing(b.rails[j]);
      const IpAddress& theirs = b.rails[j].facing(a.rails[i]).address;
      pair.local = one_host && prefix_bits > 0 && ours == theirs;
      pair.among_several = prefix_bits > 0 && !one_host && !pair.standby &&
                           on_one_subnet(a.rails[i], b.rails[j]) &&
                           count_on_subnet(a, b.rails[j]) + count_on_subnet(b, a.rails[i]) > 2;
      pair.doubtful =
          prefix_bits > 0 && (ours.is_ipv4() != theirs.is_ipv4() || (!one_host && ours == theirs));
    }
  }
  std::ranges::stable_sort(pairs, {}, [&](const RailPair& pair) {
    return std::tuple(pair.standby, pair.doubtful,
                      !on_one_subnet(a.rails[pair.ours], b.rails[pair.theirs]), standby_ends(pair));
  });
  return pairs;
}

// Moves to the front the pairs that give every rail a partner, the least used of those on its
// subnet, and returns how many they are. Where no two rails share a subnet the network is taken to
// be a routed one.
size_t prefer_pairs(std::vector<RailPair>& pairs, const Offer& a, const Offer& b) {
  const auto kind = [&](const RailPair& pair) {
    return std::tuple(pair.standby, pair.doubtful,
                      on_one_subnet(a.rails[pair.ours], b.rails[pair.theirs]));
  };
  const auto best = kind(pairs.front());
  std::array<unsigned, wire::max_rails> uses_a{};
  std::array<unsigned, wire::max_rails> uses_b{};
  auto chosen = pairs.begin();
  for (unsigned most = 0; most < wire::max_rails; ++most) {
    for (auto pair = chosen; pair != pairs.end() && kind(*pair) == best; ++pair) {
      unsigned& used_a = uses_a[pair->ours];
      unsigned& used_b = uses_b[pair->theirs];
      if (std::min(used_a, used_b) > 0 || std::max(used_a, used_b) > most) continue;
      ++used_a;
      ++used_b;
      std::rotate(chosen++, pair, pair + 1);
    }
  }
  return chosen - pairs.begin();
}

// Hosts may list unlike NICs of one subnet in different orders. Two preferred pairs exchange their
// partners if that makes both alike, so that one odd NIC does not cross the rails of the others.
void pair_like_with_like(std::vector<RailPair>& pairs, size_t preferred, const Offer& a,
                         const Offer& b) {
  const auto is_alike = [&](const RailPair& pair) {
    return a.rails[pair.ours].is_like(b.rails[pair.theirs]);
  };
  const auto better = [&](unsigned ours, unsigned theirs) {
    return std::ranges::find_if(pairs.begin() + static_cast<ptrdiff_t>(preferred), pairs.end(),
                                [&](const RailPair& pair) {
                                  return pair.ours == ours && pair.theirs == theirs &&
                                         pair.among_several && !pair.doubtful && is_alike(pair);
                                });
  };
  for (RailPair& one : std::span(pairs).first(preferred)) {
    for (RailPair& other : std::span(pairs).first(preferred)) {
      if (is_alike(one) || is_alike(other)) continue;
      const auto first = better(one.ours, other.theirs);
      const auto second = better(other.ours, one.theirs);
      if (first == pairs.end() || second == pairs.end()) continue;
      std::swap(one, *first);
      std::swap(other, *second);
    }
  }
}

// The pairs share the numbers that `links` allows. A link opens only when it is wanted.
void add_bulk_links(std::span<RailPair> pairs, size_t links, const Offer& a, const Offer& b) {
  for (RailPair& pair : pairs) {
    const unsigned most = links / pairs.size() - 1;
    pair.workers = std::max(a.rails[pair.ours].workers, b.rails[pair.theirs].workers);
    pair.worker_links = pair.workers > 0 ? std::min(std::max(most / 2, pair.workers), most) : 0;
    pair.inline_links = most - pair.worker_links;
  }
}

// `a` is the offer of the end that speaks first, so that both get the same order.
void pair_rails(Agreement& agreement, const Offer& a, const Offer& b, bool one_host) {
  const size_t links = agreement.wide_data ? wire::max_links : wire::max_links / 2;
  const size_t half = links / 2;  // for the preferred pairs, and for the others
  std::vector<RailPair>& pairs = agreement.pairs;
  pairs = rank_pairs(a, b, one_host);
  const size_t preferred = agreement.preferred_pairs = prefer_pairs(pairs, a, b);
  pair_like_with_like(pairs, preferred, a, b);
  pairs.resize(std::min(pairs.size(), preferred + half));
  if (!agreement.has_bulk_links) return;
  add_bulk_links(std::span(pairs).first(preferred), half, a, b);
  add_bulk_links(std::span(pairs).subspan(preferred), half, a, b);
}

// One line of a hello's tail.
struct NcclValue {
  std::string_view text;
  bool may_differ;
};

// Takes the first line off `values`.
NcclValue take_value(std::string_view& values) {
  const std::string_view line = values.substr(0, values.find('\n'));
  values.remove_prefix(std::min(line.size() + 1, values.size()));
  const bool may_differ = line.starts_with('~');
  return {line.substr(may_differ ? 1 : 0), may_differ};
}

}  // namespace

size_t largest_message(size_t largest_transfer) {
  const size_t chunk = largest_transfer / wire::chunk_alignment * wire::chunk_alignment;
  return std::min<size_t>(std::min<size_t>(chunk, INT_MAX) * wire::max_chunks, INT_MAX);
}

Agreement agree(const wire::Hello& our_hello, const wire::Hello& their_hello) {
  const Offer& ours = our_hello.offer;
  const Offer& theirs = their_hello.offer;
  if (theirs.standby_count >= theirs.rail_count || theirs.rail_count > wire::max_rails ||
      theirs.frame_size < smallest_frame || theirs.largest_transfer < smallest_frame ||
      theirs.seals != ours.seals) {
    throw Error(Status::remote_error, "its offer is malformed");
  }
  const auto both = [&](uint8_t bit) { return (ours.abilities & theirs.abilities & bit) != 0; };
  Agreement agreement;
  agreement.tagged = agree_on_tagged(ours, theirs);
  agreement.wide_data = both(Offer::wide_data);
  agreement.write_lengths = both(Offer::write_lengths);
  if (both(agreement.tagged ? Offer::proves_sends : Offer::proves_writes)) {
    agreement.proof_limit =
        agreement.tagged ? std::min(ours.send_proof_limit, theirs.send_proof_limit) : SIZE_MAX;
  }
  agreement.has_bulk_links = both(Offer::bulk_links);
  agreement.ring = both(Offer::ring);
  agreement.speaks_first = our_hello.from_device <= their_hello.from_device;
  agreement.sealed = ours.seals != 0;
  agreement.frame_size =
      std::min(ours.frame_size, theirs.frame_size) - (agreement.sealed ? sizeof(wire::Seal) : 0);
  const size_t eager_max =
      std::min<size_t>({ours.eager_max, theirs.eager_max, agreement.frame_size - eager_overhead});
  agreement.has_parcels = agreement.has_bulk_links && agreement.wide_data && eager_max > 0;
  // An eager message may have a tagged receive cancelled, which empty ones alone are not worth.
  const auto limit = [&](size_t most) { return agreement.tagged && most == 0 ? 0 : most + 1; };
  agreement.early_limit = limit(eager_max);
  // A chunk reaches GPU memory in one step, and a message in the stream in two.
  agreement.eager_limit = limit(ours.gpu_direct != 0 || theirs.gpu_direct != 0 ? 0 : eager_max);
  agreement.largest_transfer = std::min(ours.largest_transfer, theirs.largest_transfer) /
                               wire::chunk_alignment * wire::chunk_alignment;
  agreement.largest_message = largest_message(agreement.largest_transfer);

  const bool one_host = our_hello.host == their_hello.host;
  if (agreement.speaks_first) {
    pair_rails(agreement, ours, theirs, one_host);
  } else {
    pair_rails(agreement, theirs, ours, one_host);
    for (RailPair& pair : agreement.pairs) std::swap(pair.ours, pair.theirs);
  }
  for (RailPair& pair : agreement.pairs) {
    pair.their_address = theirs.rails[pair.theirs].facing(ours.rails[pair.ours]).address;
  }
  return agreement;
}

Disagreement disagreement(const wire::Hello& ours, std::string_view our_values,
                          const wire::Hello& theirs, std::string_view their_values) {
  const auto name = [](const wire::Hello& hello) {
    return format("{} (pid {})", printable(wire::stored_text(hello.host)), hello.pid);
  };
  const auto contrast = [&](std::string_view here, std::string_view there) {
    return format("{} has {} and {} has {}", name(ours), printable(here), name(theirs),
                  printable(there));
  };
  std::string differences;
  bool refused = false;
  while (!our_values.empty() || !their_values.empty()) {
    const NcclValue here = take_value(our_values);
    const NcclValue there = take_value(their_values);
    if (here.text == there.text) continue;
    differences += (differences.empty() ? "" : "; ") + contrast(here.text, there.text);
    refused |= !here.may_differ && !there.may_differ;
  }
  if (differences.empty()) return {};
  if (refused) {
    return {
        format("The ranks disagree, and NCCL would hang: {}. Give every rank the same value, or "
               "set WEFT_MUST_AGREE=off to connect anyway",
               differences)};
  }
  return {.warning = format("The ranks disagree, and a collective between them may hang or give a "
                            "wrong result: {}. Give every rank the same value",
                            differences)};
}

}  // namespace weft
