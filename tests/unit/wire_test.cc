// The formats, and what two offers agree on.
#include <gtest/gtest.h>

#include <set>

#include "base/status.h"
#include "simulation/dice.h"
#include "wire/agreement.h"
#include "wire/completion_data.h"

namespace weft::wire {
namespace {

IpAddress address_of(unsigned subnet, unsigned host) {
  return {{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff, 198, 18, uint8_t(subnet), uint8_t(host)}};
}

// It has a rail on each of `subnets`.
Hello hello_of(unsigned host, const std::vector<unsigned>& subnets, uint16_t standbys = 0) {
  Hello hello{.from_device = host, .pid = host};
  store_text(hello.host, format("node{}", host));
  hello.offer = {.frame_size = 8192,
                 .eager_max = 1000,
                 .largest_transfer = 1 << 20,
                 .abilities = Offer::write | Offer::tagged | Offer::bulk_links,
                 .preferred = Offer::write,
                 .standby_count = standbys};
  for (const unsigned subnet : subnets) {
    hello.offer.rails.at(hello.offer.rail_count++) = {.first = {address_of(subnet, host), 120},
                                                      .workers = 2};
  }
  return hello;
}

using Pairs = std::vector<std::pair<unsigned, unsigned>>;

Pairs pairs_of(const Agreement& agreement, size_t count) {
  Pairs pairs;
  for (const RailPair& pair : std::span(agreement.pairs).first(count)) {
    pairs.emplace_back(pair.ours, pair.theirs);
  }
  return pairs;
}

TEST(Records, AreTakenOnlyWhole) {
  std::vector<std::byte> buffer;
  append(buffer, Eager{1, 2, -3, 0}, bytes_of(uint64_t{77}));
  for (size_t size = 0; size < buffer.size(); ++size) {
    Bytes part = Bytes(buffer).first(size);
    EXPECT_FALSE(take_record(part));
    EXPECT_EQ(part.size(), size);
  }
  Bytes whole = buffer;
  const Record record = take_record(whole).value_or(Record{});
  EXPECT_EQ(layer_of(record.type), Layer::message);
  EXPECT_TRUE(parse<Eager>(record.body, [](const Eager& eager, Bytes tail) {
    return eager.tag == -3 && take<uint64_t>(tail) == 77U && tail.empty();
  }));
}

TEST(CompletionData, KeepsWhatANarrowProviderNeedsInFourBytes) {
  sim::Dice dice(1);
  for (int round = 0; round < 10'000; ++round) {
    const auto below = [&](size_t limit) { return static_cast<uint32_t>(dice.below(limit)); };
    const CompletionData in{below(max_tickets), below(max_links), below(max_chunks),
                            dice.one_in(2),     dice.one_in(2),   below(INT32_MAX)};
    const CompletionData out = CompletionData::unpack(static_cast<uint32_t>(in.pack()));
    ASSERT_EQ(std::tuple(out.ticket, out.link, out.index, out.last, out.fills),
              std::tuple(in.ticket, in.link % (max_links / 2), in.index, in.last, in.fills));
    ASSERT_EQ(CompletionData::unpack(in.pack()).size, in.size);
    ASSERT_EQ(CompletionData::unpack(in.pack()).link, in.link);
  }
}

TEST(RingChecksum, ChangesWithAnyBitAndWithThePlace) {
  std::array<std::byte, 48> records{};
  const auto ring_checksum = [](uint64_t token, uint64_t offset, Bytes bytes) {
    std::vector<std::byte> copy(bytes.size());
    const uint64_t sum = copy_with_checksum(copy.data(), bytes, token, offset);
    EXPECT_TRUE(std::ranges::equal(copy, bytes));
    return sum;
  };
  const uint64_t sum = ring_checksum(5, 100, records);
  std::set<uint64_t> sums{sum, ring_checksum(6, 100, records),
                          ring_checksum(5, 100 + ring_window, records),
                          ring_checksum(5, 100, Bytes(records).first(40))};
  for (size_t bit = 0; bit < 8 * records.size(); ++bit) {
    records.at(bit / 8) ^= std::byte(1 << bit % 8);
    sums.insert(ring_checksum(5, 100, records));
    records.at(bit / 8) = {};
  }
  EXPECT_EQ(sums.size(), 4 + 8 * records.size());
}

TEST(Agreement, PrefersRailsOnOneSubnet) {
  const Agreement agreement = agree(hello_of(1, {7, 8}), hello_of(2, {8, 7}));
  EXPECT_EQ(pairs_of(agreement, agreement.preferred_pairs), (Pairs{{0, 1}, {1, 0}}));
  EXPECT_EQ(agreement.pairs.size(), 4U);
}

TEST(Agreement, PairsLikeNicsOfASubnetButCrossesNoRailsForOneOddNic) {
  Hello ours = hello_of(1, {7, 7, 7});
  Hello theirs = hello_of(2, {7, 7, 7});
  ours.offer.rails[0].speed_class = 15;
  EXPECT_EQ(pairs_of(agree(ours, theirs), 3), (Pairs{{0, 0}, {1, 1}, {2, 2}}));
  theirs.offer.rails[2].speed_class = 15;
  EXPECT_EQ(pairs_of(agree(ours, theirs), 3), (Pairs{{0, 2}, {1, 1}, {2, 0}}));
}

TEST(Agreement, KeepsStandbyRailsForLastButRanksThemBySubnet) {
  const Agreement agreement = agree(hello_of(1, {1, 2}, 1), hello_of(2, {3, 2}, 1));
  EXPECT_EQ(agreement.preferred_pairs, 1U);
  EXPECT_EQ(pairs_of(agreement, 2), (Pairs{{0, 0}, {1, 1}}));
}

TEST(Agreement, DoubtsAnAddressThatBothHostsHave) {
  Hello theirs = hello_of(2, {1});
  theirs.offer.rails[0].first.address = address_of(1, 1);
  EXPECT_TRUE(agree(hello_of(1, {1}), theirs).pairs[0].doubtful);
  EXPECT_FALSE(agree(hello_of(1, {1}), hello_of(1, {1})).pairs[0].doubtful);
}

TEST(Agreement, TurnsToIpv6OnlyForARailThatHasNothingElse) {
  const auto in_ipv6 = [](uint8_t host) {
    return Offer::Place{{{0xfd, 0, 0, 1, 0, 0, 0, 0, host}}, 64};
  };
  Hello both = hello_of(1, {1});
  both.offer.rails[0].in_ipv6 = in_ipv6(1);
  Hello other = hello_of(2, {1});
  other.offer.rails[0].in_ipv6 = in_ipv6(2);
  EXPECT_EQ(agree(both, other).pairs[0].their_address, address_of(1, 2));

  other.offer.rails[0] = {.first = in_ipv6(2)};
  EXPECT_FALSE(agree(both, other).pairs[0].doubtful);
  EXPECT_EQ(agree(both, other).pairs[0].their_address, in_ipv6(2).address);
  EXPECT_EQ(agree(other, both).pairs[0].their_address, in_ipv6(1).address);
  EXPECT_TRUE(agree(hello_of(1, {1}), other).pairs[0].doubtful);
}

TEST(Agreement, IsTheSameAtBothEndsAndFitsTheLinkNumbers) {
  sim::Dice dice(2);
  const auto random_hello = [&](unsigned host) {
    std::vector<unsigned> subnets(1 + dice.below(max_rails));
    for (unsigned& subnet : subnets) subnet = dice.below(4);
    Hello hello = hello_of(host, subnets, dice.below(subnets.size()));
    for (Offer::Rail& rail : hello.offer.rails) {
      rail.workers = dice.below(17);
      rail.jumbo_frames = dice.below(2);
    }
    return hello;
  };
  for (int round = 0; round < 2000; ++round) {
    const Hello a = random_hello(1);
    const Hello b = random_hello(2);
    const Agreement here = agree(a, b);
    const Agreement there = agree(b, a);
    ASSERT_NE(here.speaks_first, there.speaks_first);
    ASSERT_EQ(here.preferred_pairs, there.preferred_pairs);
    ASSERT_EQ(here.pairs.size(), there.pairs.size());
    size_t links = 0;
    for (size_t i = 0; i < here.pairs.size(); ++i) {
      const RailPair& pair = here.pairs[i];
      ASSERT_EQ(std::tie(pair.ours, pair.theirs, pair.inline_links, pair.worker_links),
                std::tie(there.pairs[i].theirs, there.pairs[i].ours, there.pairs[i].inline_links,
                         there.pairs[i].worker_links));
      ASSERT_FALSE(i < here.preferred_pairs && pair.standby);
      links += 1 + pair.bulk_links();
    }
    ASSERT_LE(links, max_links);
  }
}

TEST(Agreement, TakesOnlyWhatBothCanDo) {
  Hello ours = hello_of(1, {1});
  Hello theirs = hello_of(2, {1});
  ours.offer.abilities |= Offer::proves_writes | Offer::ring;
  theirs.offer.abilities |= Offer::proves_writes;
  theirs.offer.eager_max = 10;
  const Agreement agreement = agree(ours, theirs);
  EXPECT_TRUE(agreement.proves_delivery(1 << 20));
  EXPECT_FALSE(agreement.ring);
  EXPECT_TRUE(agreement.fits_stream(10));
  EXPECT_FALSE(agreement.fits_stream(11));
  theirs.offer.forced = Offer::tagged;
  EXPECT_FALSE(agree(ours, theirs).proves_delivery(0));
}

TEST(Agreement, RefusesAMalformedOffer) {
  EXPECT_THROW(agree(hello_of(1, {1}), hello_of(2, {})), Error);
  EXPECT_THROW(agree(hello_of(1, {1}), hello_of(2, {1}, 1)), Error);
}

TEST(Disagreement, NamesBothHostsAndBothValues) {
  const Hello ours = hello_of(1, {1});
  Hello theirs = hello_of(2, {1});
  EXPECT_EQ(disagreement(ours, "A=1\nB=2\n", theirs, "A=1\nB=2\n").refusal, "");
  EXPECT_EQ(disagreement(ours, "A=1\nB=2\n", theirs, "A=1\nB=\x1b\n").refusal,
            "The ranks disagree, and NCCL would hang: node1 (pid 1) has B=2 and node2 (pid 2) has "
            "B=?. Give every rank the same value, or set WEFT_MUST_AGREE=off to connect anyway");
}

TEST(Disagreement, IsOnlyAWarningIfEitherEndAllowsIt) {
  const auto compare = [](const char* ours, const char* theirs) {
    return disagreement(hello_of(1, {1}), ours, hello_of(2, {1}), theirs);
  };
  EXPECT_EQ(compare("~A=1\n", "A=1\n").warning, "");
  for (const Disagreement& found : {compare("~A=1\n", "A=2\n"), compare("A=1\n", "~A=2\n")}) {
    EXPECT_EQ(found.refusal, "");
    EXPECT_NE(found.warning.find("has A=1 and node2 (pid 2) has A=2."), std::string::npos);
  }
  EXPECT_NE(compare("~A=1\nB=1\n", "~A=2\nB=2\n").refusal, "");
}

}  // namespace
}  // namespace weft::wire
