// The TCP ports and the descriptors that a rank takes.
#include <sys/wait.h>
#include <unistd.h>

#include <deque>
#include <set>

#include "fault/network.h"
#include "support/usage.h"

namespace weft::test {
namespace {

class Ports : public testing::Test {
 protected:
  void SetUp() override { NEEDS_NAMESPACES(); }

  LogCapture log_;
};

// The range lies below the ports that the kernel would pick.
TEST_F(Ports, EveryListenerStaysInTheRange) {
  const Environment range{{"WEFT_PORTS", "20000-20099"}};
  Child peer(follow_traffic);
  const Plugin plugin;
  const Duplex duplex(peer, plugin);
  Traffic traffic(duplex);
  for (int round = 0; round < 5; ++round) {
    traffic.advance();
    const std::set<uint16_t> ports = listening_ports();
    ASSERT_GE(ports.size(), 2U);  // Weft's own, and the provider's
    EXPECT_GE(*ports.begin(), 20000);
    EXPECT_LE(*ports.rbegin(), 20099);
  }
  traffic.stop(peer);
  EXPECT_EQ(log_.warnings(), std::vector<std::string>{});
}

TEST_F(Ports, AreTwoHoweverManyWorkersShardsAndPeers) {
  const Environment settings{{"WEFT_LANES", "4"}, {"WEFT_SHARDS", "2"}};
  const Plan plan = Plan::of({bulk}).repeated(32);
  std::deque<Child> peers;
  while (peers.size() < 4) {
    peers.emplace_back([&](Channel& parent) {
      const Plugin plugin;
      const Duplex duplex(parent, plugin);
      carry(duplex, plan);
      parent.meet();
    });
  }
  const std::array<Plugin, 2> plugins;
  std::deque<Duplex> connections;
  for (Child& peer : peers) {
    carry(connections.emplace_back(peer, plugins.at(connections.size() % 2)), plan);
  }
  EXPECT_EQ(listening_ports().size(), 2U);
  for (Child& peer : peers) peer.meet();
}

// A data loader's workers outlive a rank that is killed, and must not keep its ports.
TEST_F(Ports, AndSocketsPassToNoChild) {
  const Environment settings{{"WEFT_LANES", "2"}};
  Child peer(follow_traffic);
  const Plugin plugin;
  const Duplex duplex(peer, plugin);
  Traffic traffic(duplex);
  traffic.advance();
  ASSERT_GE(ip_sockets().size(), 5U);
  const pid_t forked = fork();
  if (forked == 0) _exit(static_cast<int>(ip_sockets().size()));
  int status = 0;
  ASSERT_EQ(waitpid(forked, &status, 0), forked);
  EXPECT_EQ(status, 0);
  // A spawned program runs no handler of ours.
  for (const int socket : ip_sockets()) {
    EXPECT_EQ(std::system(format("test ! -S /proc/self/fd/{}", socket).c_str()), 0) << socket;
  }
  traffic.advance();
  traffic.stop(peer);
}

TEST_F(Ports, AFullRangeIsAnErrorThatGivesTheNeed) {
  const Environment range{{"WEFT_PORTS", "20000-20000"}};
  const Plugin plugin;
  EXPECT_EQ(status_of([&] { const Duplex duplex(plugin); }), Status::system_error);
  EXPECT_FALSE(log_.warnings("WEFT_PORTS=20000-20000 has 1, and each rank needs").empty());
}

// The peers first send large messages, so their bulk links have to be given back. Both ends call at
// once, so there may be a socket too many as well.
TEST_F(Ports, AnIdlePeerHoldsThreeDescriptors) {
  constexpr size_t count = 4;
  const Plan plan = Plan::of({bulk}).repeated(8);
  std::deque<Child> peers;
  while (peers.size() < count) {
    peers.emplace_back([&](Channel& parent) {
      const Plugin plugin;
      const Duplex duplex(parent, plugin);
      carry(duplex, plan);
      await_death();
    });
  }
  const Plugin plugin;
  const Duplex opens_the_listeners(plugin);
  const long most_descriptors = open_descriptors() + 3 * long{count};
  std::deque<Duplex> connections;
  for (Child& peer : peers) carry(connections.emplace_back(peer, plugin), plan);

  await("the descriptors to be given back", [&] {
    sleep_for(Seconds(0.1));
    return open_descriptors() <= most_descriptors;
  });
  EXPECT_EQ(log_.warnings(), std::vector<std::string>{});
  for (Child& peer : peers) peer.kill();
}

}  // namespace
}  // namespace weft::test
