// Two hosts have two NICs each, all on one switch and in one subnet, with no routing rules.
#include "fault/network.h"

namespace weft::test {
namespace {

class OneSubnet : public testing::Test {
 protected:
  void SetUp() override { NEEDS_NAMESPACES(); }

  static void await_data_both_ways(int rail, Traffic& traffic) {
    const uint64_t sent = Network::bytes_sent_on(rail) + 2 * MiB;
    const uint64_t received = Network::bytes_received_on(rail) + 2 * MiB;
    traffic.run_until("data each way on the NIC", [&] {
      return Network::bytes_sent_on(rail) > sent && Network::bytes_received_on(rail) > received;
    });
  }
};

// The kernel routes everything through rail 0, Weft's own sockets included.
TEST_F(OneSubnet, BothNicsCarryAndTheSecondOutlivesTheFirst) {
  Network network(2, follow_traffic, Subnets::one_for_all);
  const Plugin plugin;
  const Duplex duplex(network.peer(), plugin);
  Traffic traffic(duplex);
  await_data_both_ways(1, traffic);
  await_data_both_ways(0, traffic);

  network.cut(0, Cut::black_hole);
  traffic.advance();
  await_data_both_ways(1, traffic);
  traffic.stop(network.peer());
}

// Between two addresses of one host, a bound socket would send to the switch in vain.
TEST_F(OneSubnet, RanksOfOneHostReachEachOtherFromAnyNic) {
  Network network(
      2, [](Channel&) {}, Subnets::one_for_all);
  const Environment settings{{"WEFT_RAILS", "1"}, {"WEFT_STANDBY", "off"}};
  Child peer([](Channel& parent) {
    const Plugin plugin;
    carry(Duplex(parent, plugin, 0));
  });
  const Plugin plugin;
  carry(Duplex(peer, plugin, 1));
}

}  // namespace
}  // namespace weft::test
