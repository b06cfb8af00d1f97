// EFA NICs that die and return under traffic, on the software device. Both ends fuse two NICs.
#include "fault/fault.h"
#include "fault/seeded.h"
#include "softefa/softefa.h"

namespace weft::test {
namespace {

using softefa::Micros;

class DeadNic : public testing::Test {
 protected:
  void SetUp() override {
    if (!softefa::loaded()) GTEST_SKIP() << "needs the software EFA device";
    softefa::control().set_wire(
        {.latency = Micros(200), .reorder = Micros(200), .timeout = timeout});
    peer_.emplace(follow_traffic);
    plugin_.emplace();
    traffic_.emplace(duplex_.emplace(*peer_, *plugin_));
    for (const int nic : {0, 1}) await_data_on(nic);
    log_.clear();
  }

  void await_data_on(int nic) {
    const long enough = softefa::control().bytes_on(nic) + MiB;
    traffic_->run_until("data on the NIC",
                        [&] { return softefa::control().bytes_on(nic) > enough; });
  }

  void set_link(bool ours, int nic, bool up) {
    softefa::control().set_link(ours ? getpid() : peer_->pid(), nic, up);
  }

  void finish() {
    traffic_->advance();
    traffic_->stop(*peer_);
  }

  static constexpr Micros timeout{200'000};
  const Environment settings_{{"WEFT_RAILS", "2"}};
  LogCapture log_;
  std::optional<Child> peer_;
  std::optional<Plugin> plugin_;
  std::optional<Duplex> duplex_;
  std::optional<Traffic> traffic_;
};

// The parameters say whether the NIC is ours or the peer's, and its number.
class OneNic : public DeadNic, public testing::WithParamInterface<std::tuple<bool, int>> {};

TEST_P(OneNic, DiesAndReturns) {
  const auto [ours, nic] = GetParam();
  const std::string name = format("efa_{}", nic);
  set_link(ours, nic, false);
  traffic_->run_until("word of the loss", [&] { return !log_.warnings(name).empty(); });
  traffic_->advance();
  set_link(ours, nic, true);
  await_data_on(nic);
  EXPECT_LT(traffic_->longest_pause().count(), allowance(Seconds(5)).count());
  finish();
}

INSTANTIATE_TEST_SUITE_P(, OneNic, testing::Combine(testing::Bool(), testing::Values(0, 1)),
                         [](const auto& fault) {
                           return format("{}_{}", std::get<0>(fault.param) ? "our" : "peers",
                                         std::get<1>(fault.param));
                         });

// The NIC's retries outlast the plugin's patience, so writes arrive after their rail was given up.
TEST_F(DeadNic, WhatItHeldBackDoesNoHarmWhenItReturns) {
  softefa::control().set_wire({.timeout = Micros(600'000'000)});
  set_link(false, 1, false);
  traffic_->run_until("word of the loss", [&] { return !log_.warnings("efa_1").empty(); });
  set_link(false, 1, true);
  await_data_on(1);
  finish();
}

// Around the NIC's timeout some requests fail, some of those have landed, and others land late.
TEST_F(DeadNic, ShortOutagesLoseNothing) {
  Seeded dice(from_environment("TEST_SEED", 1));
  for (int outage = 0; outage < 5; ++outage) {
    const bool ours = dice.one_of({false, true});
    const int nic = dice.one_of({0, 1});
    set_link(ours, nic, false);
    traffic_->run_for(timeout * dice.one_of({0.2, 1.0, 1.1}));
    set_link(ours, nic, true);
    traffic_->advance();
  }
  finish();
}

// The outage is long enough for the probes of a new round to fail too.
TEST_F(DeadNic, AllDieAndOneReturns) {
  for (const int nic : {0, 1}) set_link(false, nic, false);
  traffic_->run_for(10 * timeout);
  set_link(false, 1, true);
  await_data_on(1);
  finish();
}

}  // namespace
}  // namespace weft::test
