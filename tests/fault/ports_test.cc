// The TCP ports and the descriptors that a rank takes.
#include <netinet/in.h>
#include <sys/socket.h>

#include <deque>
#include <set>

#include "fault/network.h"
#include "support/usage.h"

namespace weft::test {
namespace {

// The local ports of this process's sockets.
struct OpenPorts {
  OpenPorts() {
    constexpr int highest = 1023;
    for (int descriptor = 0; descriptor <= highest; ++descriptor) {
      sockaddr_in address{};
      socklen_t size = sizeof address;
      if (getsockname(descriptor, reinterpret_cast<sockaddr*>(&address), &size) != 0) continue;
      if (address.sin_family != AF_INET && address.sin_family != AF_INET6) continue;
      const uint16_t port = ntohs(address.sin_port);  // IPv6 has it there too
      int listens = 0;
      size = sizeof listens;
      getsockopt(descriptor, SOL_SOCKET, SO_ACCEPTCONN, &listens, &size);
      all.insert(port);
      if (listens != 0) listening.insert(port);
    }
  }

  std::set<uint16_t> all;
  std::set<uint16_t> listening;
};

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
    const std::set<uint16_t> ports = OpenPorts().listening;
    ASSERT_GE(ports.size(), 2U);  // Weft's own, and the provider's
    EXPECT_GE(*ports.begin(), 20000);
    EXPECT_LE(*ports.rbegin(), 20099);
  }
  traffic.stop(peer);
  EXPECT_EQ(log_.warnings(), std::vector<std::string>{});
}

TEST_F(Ports, AFullRangeIsAnErrorThatGivesTheNeed) {
  const Environment range{{"WEFT_PORTS", "20000-20000"}};
  const Plugin plugin;
  EXPECT_EQ(status_of([&] { const Duplex duplex(plugin); }), Status::system_error);
  EXPECT_FALSE(log_.warnings("WEFT_PORTS=20000-20000 has 1, and each rank needs").empty());
}

// The peers first send large messages, so their bulk links have to be given back. Both ends call at
// once, so there may be a socket too many as well.
TEST_F(Ports, AnIdlePeerHoldsAtMostTwoAndFourDescriptors) {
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
  const Listener opens_the_device(plugin);
  const size_t most_ports = OpenPorts().all.size() + 2 * count;
  const long most_descriptors = open_descriptors() + 4 * long{count};
  std::deque<Duplex> connections;
  for (Child& peer : peers) carry(connections.emplace_back(peer, plugin), plan);

  await("the ports and descriptors to be given back", [&] {
    sleep_for(Seconds(0.1));
    return OpenPorts().all.size() <= most_ports && open_descriptors() <= most_descriptors;
  });
  EXPECT_EQ(log_.warnings(), std::vector<std::string>{});
  for (Child& peer : peers) peer.kill();
}

}  // namespace
}  // namespace weft::test
