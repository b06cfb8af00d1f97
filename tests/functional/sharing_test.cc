// What shares a process or a connection: communicators, threads, registrations, unlike ends.
#include <deque>
#include <future>

#include "functional/ranks.h"

namespace weft::test {
namespace {

using Sharing = RankTest;
using Regions = RankTest;
using UnlikeEnds = RankTest;

TEST_F(Sharing, OneCommunicatorEndsWhileAnotherCarriesOn) {
  std::optional<Plugin> first(std::in_place);
  std::optional<Duplex> early(std::in_place, peer_, *first);
  const Plugin second;
  const Comm comm = one_way(second);
  Flow flow(comm, Plan::random(1, 60, 128 * KiB));
  flow.post();
  carry(*early);
  early.reset();
  first.reset();
  flow.finish();
}

TEST_F(Sharing, EachCommunicatorHasItsOwnThread) {
  std::deque<Plugin> communicators(4);
  std::deque<Duplex> connections;
  for (const Plugin& plugin : communicators) connections.emplace_back(peer_, plugin);
  std::deque<std::future<void>> threads;
  for (Duplex& duplex : connections) {
    threads.push_back(std::async(std::launch::async, [&duplex, seed = threads.size()] {
      carry(duplex, Plan::random(seed, 50, 256 * KiB));
      duplex.out.close();
      duplex.in.close();
    }));
  }
  for (auto& thread : threads) thread.get();
}

// NCCL's service thread works on a comm while its progress thread moves data over it.
TEST_F(Sharing, SetUpRunsBesideTraffic) {
  const Plugin plugin;
  const Duplex busy(peer_, plugin);
  auto traffic =
      std::async(std::launch::async, [&] { carry(busy, Plan::random(1, 300, 128 * KiB)); });
  for (int round = 0; round < 10; ++round) {
    const Buffer outgoing(busy.out, 64 * KiB);
    const Buffer incoming(busy.in, 64 * KiB);
    EXPECT_FALSE(plugin.properties().name.empty());
    carry(Duplex(peer_, plugin), Plan::sample(round));
  }
  traffic.get();
}

// One message through `part`, which the receiver checks.
void pass(const Comm& comm, const Registration& region, Bytes part, uint64_t message) {
  if (comm.sends()) fill(part, message);
  const NetBuffer buffer = region.buffer(part);
  EXPECT_EQ(comm.wait(comm.sends() ? comm.send(buffer) : comm.receive(buffer)), part.size());
  verify(part, message);
}

TEST_F(Regions, MayOverlapAndSharePages) {
  const Plugin plugin;
  const Comm comm = one_way(plugin);
  const Memory memory(MiB);
  const std::array parts{memory.bytes().subspan(100, 200 * KiB), memory.bytes().subspan(150, 20),
                         memory.bytes().subspan(100 * KiB + 1, 300 * KiB), memory.bytes(),
                         memory.bytes().last(70 * KiB + 3)};
  std::deque<Registration> regions;
  for (const Bytes part : parts) regions.emplace_back(comm, part);
  for (size_t i = 0; i < parts.size(); ++i) {
    pass(comm, regions[i], parts[i], i);
    pass(comm, regions[i], parts[i].last(parts[i].size() / 2), 10 + i);
    regions[i].release();
  }
}

// NCCL registers its point-to-point pool again for each connection.
TEST_F(Regions, OutliveTheConnectionThatFirstRegisteredThem) {
  const Plugin plugin;
  const Memory pool(200 * KiB);
  Comm first = one_way(plugin);
  const Comm second = one_way(plugin);
  Registration on_first(first, pool.bytes());
  const Registration on_second(second, pool.bytes());
  pass(first, on_first, pool.bytes(), 1);
  on_first.release();
  first.close();
  pass(second, on_second, pool.bytes(), 2);
}

TEST_F(Regions, ServeBothDirections) {
  const Plugin plugin;
  const Duplex duplex(peer_, plugin);
  const Memory pool(200 * KiB);
  const Registration to_send(duplex.out, pool.bytes());
  const Registration to_receive(duplex.in, pool.bytes());
  for (const bool send : {sender(), !sender()}) {
    pass(send ? duplex.out : duplex.in, send ? to_send : to_receive, pool.bytes(),
         send == sender());
  }
}

// A NIC would go on using the old pages if a cache kept the registration.
TEST_F(Regions, FollowNewPagesAtTheSameAddress) {
  const Plugin plugin;
  const Comm comm = one_way(plugin);
  Memory memory(200 * KiB);
  for (int round = 0; round < 4; ++round) {
    pass(comm, Registration(comm, memory.bytes()), memory.bytes(), round);
    memory.renew();
  }
}

TEST_F(UnlikeEnds, MayUseDifferentTables) {
  const Plugin plugin(sender() ? abi::oldest_net : abi::newest_net);
  carry(Duplex(peer_, plugin));
}

TEST_F(UnlikeEnds, AgreeOnCommonSettings) {
  const std::array<const char*, 3> differences[] = {
      {"WEFT_LANES", "0", "3"},         {"WEFT_LANES", "1", "4"},
      {"WEFT_EAGER_MAX", "0", "64K"},   {"WEFT_EAGER_MAX", "100", "16K"},
      {"WEFT_STRIPE_MIN", "4K", "1M"},  {"WEFT_INLINE_MAX", "0", "1M"},
      {"WEFT_CQ_SIZE", "2048", "8192"}, {"WEFT_MR_CACHE", "0", "1"}};
  for (const auto& [name, even, odd] : differences) {
    SCOPED_TRACE(format("{} is {} and {}", name, even, odd));
    const Environment settings{{name, sender() ? even : odd}};
    const Plugin plugin;
    const Duplex duplex(peer_, plugin);
    carry(duplex, Plan::of({0, 99, 101, 16 * KiB, 16 * KiB + 1, 64 * KiB, 64 * KiB + 1, 2 * MiB}));
  }
}

// Only for providers that allow both.
using BothCarriers = RankTest;

TEST_F(BothCarriers, EndsThatAskForDifferentOnesAgree) {
  for (const char* other : {"write", "auto"}) {
    const Environment settings{{"WEFT_CARRIER", sender() ? "tagged" : other}};
    const Plugin plugin;
    carry(Duplex(peer_, plugin), Plan::random(1, 30, 512 * KiB));
  }
}

}  // namespace
}  // namespace weft::test
