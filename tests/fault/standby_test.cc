// Two hosts have two NICs each, and a device for each NIC. The NIC that a job uses dies.
#include "fault/network.h"
#include "softefa/softefa.h"

namespace weft::test {
namespace {

constexpr int own_nic = 0;
constexpr int other_nic = 1;

// Far more than a NIC carries while it has none of the job's data.
constexpr uint64_t some_data = 256 * KiB;

class TcpHosts {
 public:
  explicit TcpHosts(const Child::Body& far_host) : network_(2, far_host) {}

  Child& peer() { return network_.peer(); }
  void cut() { network_.cut(own_nic, Cut::black_hole); }
  void mend() { network_.mend(own_nic); }
  uint64_t bytes_on(int nic) const { return network_.bytes_on(nic); }

 private:
  Network network_;
};

class EfaHosts {
 public:
  explicit EfaHosts(const Child::Body& far_host) : peer_(far_host) {}

  Child& peer() { return peer_; }
  static void cut() { softefa::control().set_link(getpid(), own_nic, false); }
  static void mend() { softefa::control().set_link(getpid(), own_nic, true); }
  static uint64_t bytes_on(int nic) { return softefa::control().bytes_on(nic); }

 private:
  Child peer_;
};

// One end of endless traffic on a device that has a single NIC.
struct Rank {
  explicit Rank(Channel& peer) : duplex(peer, plugin, own_nic) {}

  const Environment one_nic_to_a_device{{"WEFT_RAILS", "1"}};
  const Plugin plugin;
  const Duplex duplex;
  Traffic traffic{duplex};
};

template <class Hosts>
void move_to_the_standby_and_back() {
  const LogCapture log;
  Hosts hosts([](Channel& parent) { Rank(parent).traffic.follow(parent); });
  Rank rank(hosts.peer());
  // Returns whether `nic` carried the next 2 MiB with no help from the other.
  const auto carries_alone = [&](int nic) {
    const uint64_t enough = hosts.bytes_on(nic) + 2 * MiB;
    const uint64_t too_much = hosts.bytes_on(1 - nic) + some_data;
    rank.traffic.run_until("data on the NIC", [&] { return hosts.bytes_on(nic) > enough; });
    return hosts.bytes_on(1 - nic) < too_much;
  };
  EXPECT_TRUE(carries_alone(own_nic));

  hosts.cut();
  await("the move to the standby", [&] { return carries_alone(other_nic); });
  rank.traffic.advance();
  const std::string rail = format("Rail {} ", rank.plugin.properties(own_nic).name);
  rank.traffic.run_until("word of the loss", [&] { return !log.warnings(rail).empty(); });

  hosts.mend();
  await("the move back", [&] { return carries_alone(own_nic); });
  rank.traffic.advance();
  EXPECT_FALSE(log.warnings("is up again").empty());
  EXPECT_LT(rank.traffic.longest_pause().count(), allowance(Seconds(3)).count());
  rank.traffic.stop(hosts.peer());
}

template <class Hosts>
void fail_without_a_standby() {
  const Environment settings{{"WEFT_STANDBY", "off"},
                             {"WEFT_PEER_TIMEOUT", setting_of(allowance(Seconds(4)))}};
  Hosts hosts([](Channel& parent) {
    Rank rank(parent);
    EXPECT_EQ(status_of([&] { rank.traffic.follow(parent); }), Status::remote_error);
  });
  Rank rank(hosts.peer());
  rank.traffic.advance();
  hosts.cut();
  EXPECT_EQ(status_of([&] { rank.traffic.run_for(patience()); }), Status::remote_error);
  EXPECT_LT(hosts.bytes_on(other_nic), some_data);
}

TEST(Standby, TakesOverAndHandsBack) {
  NEEDS_NAMESPACES();
  move_to_the_standby_and_back<TcpHosts>();
}

TEST(Standby, CanBeTurnedOff) {
  NEEDS_NAMESPACES();
  fail_without_a_standby<TcpHosts>();
}

class StandbyNic : public testing::Test {
 protected:
  void SetUp() override {
    if (!softefa::loaded()) GTEST_SKIP() << "needs the software EFA device";
  }
};

TEST_F(StandbyNic, TakesOverAndHandsBack) { move_to_the_standby_and_back<EfaHosts>(); }

TEST_F(StandbyNic, CanBeTurnedOff) { fail_without_a_standby<EfaHosts>(); }

}  // namespace
}  // namespace weft::test
