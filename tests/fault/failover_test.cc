// Rails that die and return under traffic, which Flow checks byte for byte all along.
#include <algorithm>

#include "fault/network.h"

namespace weft::test {
namespace {

class Failover : public testing::Test {
 protected:
  void SetUp() override { NEEDS_NAMESPACES(); }

  static void await_data_on(int rail, const Network& network, Traffic& traffic) {
    const uint64_t enough = network.bytes_on(rail) + 2 * MiB;
    traffic.run_until(
        "data on the rail", [&] { return network.bytes_on(rail) > enough; },
        allowance(Seconds(10)));
  }

  size_t lines_about(int rail) const {
    return std::ranges::count_if(log_.lines(), [&](const LogLine& line) {
      return line.text.find(format("Rail rail{} ", rail)) != std::string::npos;
    });
  }

  LogCapture log_;
};

class OneRail : public Failover, public testing::WithParamInterface<std::tuple<int, Cut>> {};

TEST_P(OneRail, DiesAndReturns) {
  const int rail = std::get<int>(GetParam());
  Network network(2, follow_traffic);
  const Plugin plugin;
  const Duplex duplex(network.peer(), plugin);
  Traffic traffic(duplex);
  await_data_on(0, network, traffic);
  await_data_on(1, network, traffic);
  log_.clear();

  network.cut(rail, std::get<Cut>(GetParam()));
  traffic.run_until("word of the loss", [&] { return lines_about(rail) > 0; });
  traffic.advance();
  traffic.run_for(Seconds(1));
  EXPECT_TRUE(warned_once(log_, {format("rail{}", rail)}));

  network.mend(rail);
  await_data_on(rail, network, traffic);
  traffic.advance();
  EXPECT_EQ(lines_about(rail), 2U);
  EXPECT_LT(traffic.longest_pause().count(), allowance(Seconds(3)).count());
  traffic.stop(network.peer());
}

std::string name_of(const testing::TestParamInfo<OneRail::ParamType>& fault) {
  const char* cuts[] = {"near_end_down", "far_end_down", "black_hole", "outbound_lost",
                        "inbound_lost"};
  const auto [rail, how] = fault.param;
  return format("rail{}_{}", rail, cuts[static_cast<int>(how)]);
}

INSTANTIATE_TEST_SUITE_P(, OneRail,
                         testing::Combine(testing::Values(0, 1),
                                          testing::Values(Cut::near_end_down, Cut::far_end_down,
                                                          Cut::black_hole, Cut::outbound_lost,
                                                          Cut::inbound_lost)),
                         name_of);

TEST_F(Failover, ARailThatSlowsDownIsRelievedAndReturns) {
  Network network(2, [&](Channel& parent) {
    follow_traffic(parent);
    parent.tell(log_.warnings("Mbit/s").size());
  });
  const Plugin plugin;
  const Duplex duplex(network.peer(), plugin);
  Traffic traffic(duplex);
  await_data_on(1, network, traffic);

  network.shape(1, 2);
  traffic.run_until("word of the rail", [&] { return lines_about(1) > 0; });
  traffic.advance();
  EXPECT_TRUE(warned_once(log_, {"Rail rail1 ", "traffic goes on over the others"}));

  network.shape(1, 200);
  traffic.run_until("its return", [&] { return lines_about(1) > 1; });
  await_data_on(1, network, traffic);
  traffic.stop(network.peer());
  // Either end may be the one that finds the cause.
  EXPECT_GT(log_.warnings("Mbit/s").size() + network.peer().hear<size_t>(), 0U);
}

TEST_F(Failover, ThreeOfFourRailsDieInTurn) {
  Network network(4, follow_traffic);
  const Plugin plugin;
  const Duplex duplex(network.peer(), plugin);
  Traffic traffic(duplex);
  for (int rail = 0; rail < 4; ++rail) await_data_on(rail, network, traffic);
  for (int rail = 0; rail < 3; ++rail) {
    network.cut(rail, Cut::black_hole);
    traffic.advance();
    traffic.advance();
  }
  EXPECT_LT(traffic.longest_pause().count(), allowance(Seconds(3)).count());
  traffic.stop(network.peer());
}

// Each end in turn closes an endpoint with a chunk half received. Only one of them has dialled.
TEST_F(Failover, ARailDiesInTheMiddleOfAChunk) {
  const Plan plan = Plan::of({6 * MiB});
  Network network(3, [&](Channel& parent) {
    const Plugin plugin;
    const Duplex duplex(parent, plugin);
    Traffic(duplex).follow(parent);
    for (const Comm* comm : {&duplex.out, &duplex.in}) {
      parent.meet();
      carry(*comm, plan);
    }
  });
  const Plugin plugin;
  const Duplex duplex(network.peer(), plugin);
  Traffic traffic(duplex);
  for (int rail = 0; rail < 3; ++rail) await_data_on(rail, network, traffic);
  traffic.stop(network.peer());

  for (int rail = 0; rail < 2; ++rail) {
    network.shape(rail, 20);
    const uint64_t enough = network.bytes_on(rail) + 400 * KiB;
    network.peer().meet();
    Flow flow(rail == 0 ? duplex.in : duplex.out, plan);
    await("a chunk to begin", [&] { return flow.step(), network.bytes_on(rail) > enough; });
    network.cut(rail, Cut::black_hole);
    flow.finish();
  }
}

TEST_F(Failover, ARailIsDeadFromTheStart) {
  Network network(2, follow_traffic);
  network.cut(0, Cut::black_hole);
  const Plugin plugin;
  const Duplex duplex(network.peer(), plugin);
  Traffic traffic(duplex);
  traffic.advance();
  network.mend(0);
  await_data_on(0, network, traffic);
  traffic.stop(network.peer());
}

// Its bulk links then fail at once, again and again, while its lead is idle and looks well.
TEST_F(Failover, ARailDiesBeforeItsFirstChunk) {
  Network network(2, follow_traffic);
  const Plugin plugin;
  const Duplex duplex(network.peer(), plugin);
  sleep_for(Seconds(0.3));
  network.cut(1, Cut::near_end_down);
  Traffic traffic(duplex);
  traffic.advance();
  traffic.run_for(Seconds(1));
  EXPECT_LE(log_.warnings().size(), 1U);
  traffic.stop(network.peer());
}

TEST_F(Failover, TheOnlyRailDiesAndReturns) {
  Network network(1, follow_traffic);
  const Plugin plugin;
  const Duplex duplex(network.peer(), plugin);
  Traffic traffic(duplex);
  traffic.advance();
  network.cut(0, Cut::far_end_down);
  traffic.run_for(Seconds(3.5));
  network.mend(0);
  await_data_on(0, network, traffic);
  traffic.stop(network.peer());
}

// The sender's last words cannot be followed by more traffic that would reveal the loss.
TEST_F(Failover, ASmallMessageIsLostOnAnIdleConnection) {
  Network network(2, [](Channel& parent) {
    const Plugin plugin;
    const Duplex duplex(parent, plugin);
    carry(duplex);
    parent.meet();
    carry(duplex.in, Plan::of({8}));
    parent.signal();
  });
  const Plugin plugin;
  const Duplex duplex(network.peer(), plugin);
  carry(duplex);
  network.peer().meet();
  network.cut(0, Cut::black_hole);
  const auto start = Clock::now();
  carry(duplex.out, Plan::of({8}));
  network.peer().await_signal();
  EXPECT_LT(since(start).count(), allowance(Seconds(3)).count());
}

// The rail takes the plain socket with it, so neither way to the peer works at first.
TEST_F(Failover, TheLastMessageOutlivesItsRailAndItsSender) {
  Network network(2, [](Channel& parent) {
    const Plugin plugin;
    const Comm in = accept_from(parent, plugin);
    carry(in);
    parent.meet();
    carry(in, Plan::of({8}));
    parent.signal();
  });
  {
    const Plugin plugin;
    const Comm out = connect_to(network.peer(), plugin);
    carry(out);
    network.peer().meet();
    network.cut(0, Cut::black_hole);
    carry(out, Plan::of({8}));
  }
  network.peer().await_signal();
}

TEST_F(Failover, ARailThatFlapsIsHeldBack) {
  Network network(2, follow_traffic);
  const Plugin plugin;
  const Duplex duplex(network.peer(), plugin);
  Traffic traffic(duplex);
  await_data_on(1, network, traffic);
  std::vector<double> absences;
  for (int flap = 0; flap < 3; ++flap) {
    log_.clear();
    network.cut(1, Cut::near_end_down);
    traffic.run_until("word of the loss", [&] { return lines_about(1) > 0; });
    const auto start = Clock::now();
    network.mend(1);
    traffic.run_until("word of the return", [&] { return lines_about(1) > 1; });
    absences.push_back(since(start).count());
  }
  EXPECT_GT(absences.back(), absences.front());
  EXPECT_GT(absences.back(), 1.5);
  traffic.stop(network.peer());
}

}  // namespace
}  // namespace weft::test
