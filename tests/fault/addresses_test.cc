// Networks whose addresses are not what they seem, or not routable, and which plain TCP crosses.
#include <fstream>

#include "fault/network.h"

namespace weft::test {
namespace {

void expect_traffic_on_every_rail(Network& network, int rails) {
  const LogCapture log;
  const Plugin plugin;
  const Duplex duplex(network.peer(), plugin);
  Traffic traffic(duplex);
  for (int rail = 0; rail < rails; ++rail) {
    traffic.run_until("bytes on a rail", [&] { return Network::bytes_sent_on(rail) > 4 * MiB; });
  }
  traffic.stop(network.peer());
  EXPECT_EQ(log.warnings(), std::vector<std::string>{});
}

// Either end may dial a link, and the lot decides. Each run has several links.
TEST(Addresses, ACallerMayComeFromAnotherThanItsOwn) {
  NEEDS_NAMESPACES();
  const Environment flows{{"NCCL_NSOCKS_PERTHREAD", "8"}};
  Network network(1, follow_traffic);
  network.translate_source(0);
  expect_traffic_on_every_rail(network, 1);
}

TEST(Addresses, MayBeLinkLocalOnIpv4) {
  NEEDS_NAMESPACES();
  Network network(2, follow_traffic, Subnets::link_local_ipv4);
  expect_traffic_on_every_rail(network, 2);
}

TEST(Addresses, MayBeLinkLocalOnIpv6) {
  NEEDS_NAMESPACES();
  if (!std::ifstream("/proc/net/if_inet6")) GTEST_SKIP() << "needs IPv6";
  Network network(1, follow_traffic, Subnets::link_local_ipv6);
  expect_traffic_on_every_rail(network, 1);
}

}  // namespace
}  // namespace weft::test
