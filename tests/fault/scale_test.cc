// One rank with many peers: TEST_PEERS of them. Times are printed, and never judged.
#include <malloc.h>
#include <sys/resource.h>

#include <algorithm>

#include "fault/crowd.h"
#include "fault/round_trips.h"
#include "support/usage.h"

namespace weft::test {
namespace {

class ManyPeers : public testing::Test {
 protected:
  void SetUp() override {
    rlimit files{};
    getrlimit(RLIMIT_NOFILE, &files);
    files.rlim_cur = files.rlim_max;
    setrlimit(RLIMIT_NOFILE, &files);
  }

  const long peers_ = from_environment("TEST_PEERS", 100);
};

// The rank has two shards, and one partner on each. The first shard also has the crowd.
TEST_F(ManyPeers, CostInProportionToTheirNumber) {
  constexpr long tenths = 10;
  constexpr long processes_to_a_tenth = 3;
  const long each = (peers_ - 1) / (tenths * processes_to_a_tenth) + 1;
  std::deque<Child> crowds;
  while (crowds.size() < tenths * processes_to_a_tenth) {
    crowds.emplace_back([&](Channel& parent) {
      while (!parent.ready()) sleep_for(Seconds(0.1));
      parent.await_signal();
      const Crowd crowd(parent, each);
      await_death();
    });
  }
  const Environment shards{{"WEFT_SHARDS", "2"}};
  constexpr int turns = 20;
  const long trips = peers_;
  Child partner([&](Channel& parent) {
    const std::array<Plugin, 2> plugins;
    std::array echoes{RoundTrips(parent, plugins[0]), RoundTrips(parent, plugins[1])};
    while (!parent.ready()) sleep_for(Seconds(0.1));
    for (int turn = 0; turn < 2 * turns; ++turn) echoes.at(turn % 2).answer(trips);
  });
  const LogCapture log;
  const std::array<Plugin, 2> plugins;
  std::array pings{RoundTrips(partner, plugins[0]), RoundTrips(partner, plugins[1])};

  std::deque<Duplex> connections;
  malloc_trim(0);  // or the first peers would seem to cost nothing
  const long resident = resident_bytes();
  const long descriptors = open_descriptors();
  Seconds time{};
  std::vector<std::pair<Seconds, long>> costs;
  for (Child& crowd : crowds) {
    crowd.signal();
    time += meet_crowd(crowd, each, plugins[0], connections);
    costs.emplace_back(time, resident_bytes() - resident);
    // A real peer has processors of its own.
    sleep_for(Seconds(0.06));
    crowd.freeze();
  }
  const auto [early_time, early_memory] = costs[processes_to_a_tenth - 1];
  const long memory = costs.back().second;
  const long count = std::ssize(connections);
  EXPECT_LE(memory, 12 * early_memory);
  EXPECT_LE(open_descriptors() - descriptors, 4 * count);
  std::puts(format("# {} peers: {:.2f} s and {} KiB each; {:.1f} times the time of a tenth, and "
                   "{:.1f} times the memory",
                   count, time.count(), memory / count / 1024, time / early_time,
                   1.0 * memory / early_memory)
                .c_str());

  sleep_for(Seconds(0.5));
  const Seconds used = processor_time();
  sleep_for(Seconds(1));
  std::puts(
      format("# idle, it uses {:.1f}% of a core", 100 * (processor_time() - used).count()).c_str());

  partner.signal();
  std::vector<double> ratios;
  for (int turn = 0; turn < turns; ++turn) {
    const Seconds crowded = pings[0].ask(trips);
    ratios.push_back(crowded / pings[1].ask(trips));
  }
  std::ranges::sort(ratios);
  std::puts(format("# latency beside them, over that alone: {:.2f} (quartiles {:.2f} to {:.2f})",
                   ratios[turns / 2], ratios[turns / 4], ratios[3 * turns / 4])
                .c_str());
  EXPECT_EQ(log.warnings(), std::vector<std::string>{});
  for (Child& crowd : crowds) crowd.kill();
}

enum class Ending { closes, is_killed, vanishes };
constexpr long peers_to_a_process = 25;

// The rank cannot fork, since it has started libfabric. Each process takes over this one's channel.
// A stopped process stands for a host that has vanished: it neither answers nor closes anything.
void fork_crowds(Channel& rank) {
  keep_libfabric_loaded();
  std::deque<Child> stopped;
  while (const auto ending = rank.hear<std::optional<Ending>>()) {
    const auto body = [&](Channel& parent) {
      Crowd crowd(rank, peers_to_a_process);
      rank.meet();
      if (ending == Ending::closes) return;
      if (ending == Ending::vanishes) crowd.close_connections();
      parent.signal();
      await_death();
    };
    if (ending == Ending::vanishes) {
      stopped.emplace_back(body).await_signal();
      stopped.back().freeze();
    } else if (Child child(body); ending == Ending::is_killed) {
      child.await_signal();
      child.kill();
    }
    for (; stopped.size() > 16; stopped.pop_front()) stopped.front().kill();
    rank.signal();
  }
  for (Child& child : stopped) child.kill();
}

TEST_F(ManyPeers, LeaveNothingBehind) {
  const Environment settings{{"WEFT_PEER_TIMEOUT", setting_of(allowance(Seconds(3)))}};
  Child forker(fork_crowds);
  const Plugin plugin;
  const Duplex opens_the_listeners(plugin);
  const long descriptors = open_descriptors();
  long processes = 0;
  const auto await_forgetting = [&] {
    await("the sockets to close", [&] { return open_descriptors() <= descriptors; });
  };
  // Returns the heap in use once they are all forgotten. The provider's pools grow to the most
  // peers at one time, so each round of the three endings is forgotten before the next.
  const auto come_and_go = [&](long peers) {
    for (; peers > 0; peers -= peers_to_a_process) {
      if (processes % 3 == 0) await_forgetting();
      forker.tell(std::optional(static_cast<Ending>(processes++ % 3)));
      std::deque<Duplex> connections;
      meet_crowd(forker, peers_to_a_process, plugin, connections);
      forker.meet();
      forker.await_signal();
    }
    await_forgetting();
    sleep_for(Seconds(12));  // for which addresses are kept
    return heap_bytes();
  };
  const long before = come_and_go(100);
  const long growth = come_and_go(peers_) - before;
  std::puts(
      format("# {} bytes of heap after 100 peers, and {:+} after {} more", before, growth, peers_)
          .c_str());
  EXPECT_LT(growth, before / 100);
  forker.tell(std::optional<Ending>());
}

// On EFA the peer's second life gets the queue pair of the first, whose address is still known.
TEST_F(ManyPeers, MayTakeOneAnothersPlace) {
  constexpr int lives = 3;
  Child peer([](Channel& rank) {
    keep_libfabric_loaded();
    for (int life = 1; life <= lives; ++life) {
      rank.meet();
      const Plugin plugin;
      carry(Duplex(rank, plugin));
    }
  });
  const Plugin plugin;
  const Listener opens_the_device(plugin);
  for (int life = 1; life <= lives; ++life) {
    if (life == lives) sleep_for(Seconds(12));  // for which addresses are kept
    peer.meet();
    carry(Duplex(peer, plugin));
  }
}

}  // namespace
}  // namespace weft::test
