// A peer that says nothing, told apart from one that is only slow.
#include <csignal>

#include "fault/network.h"

namespace weft::test {
namespace {

class SilentPeer : public testing::Test {
 protected:
  // Repeats `poll`, which must draw a report and, later, an error.
  void expect_report_then_error(const std::vector<std::string>& words,
                                const std::function<void()>& poll) {
    const auto start = Clock::now();
    await("a report", [&] { return poll(), !log_.warnings().empty(); });
    EXPECT_GT(since(start).count(), report_.count() / 2);
    EXPECT_TRUE(warned_once(log_, words));
    EXPECT_EQ(status_of([&] { repeat_for(patience(), poll); }), Status::remote_error);
    EXPECT_GT(since(start).count(), (timeout_ - report_).count());
    EXPECT_FALSE(log_.warnings("WEFT_PEER_TIMEOUT").empty());
  }

  void stop_and_go_on(Seconds timeout) {
    const Environment longer{{"WEFT_PEER_TIMEOUT", setting_of(timeout)}};
    Child peer(follow_traffic);
    const Plugin plugin;
    const Duplex duplex(peer, plugin);
    Traffic traffic(duplex);
    traffic.advance();
    peer.freeze();
    traffic.run_until("a report", [&] { return !log_.warnings().empty(); });
    traffic.run_for(2 * report_);
    peer.thaw();
    traffic.advance();
    traffic.stop(peer);
  }

  const Seconds report_ = allowance(Seconds(1));
  const Seconds timeout_ = allowance(Seconds(3));
  const Environment settings_{{"WEFT_STALL_REPORT", setting_of(report_)},
                              {"WEFT_PEER_TIMEOUT", setting_of(timeout_)}};
  LogCapture log_;
};

// Carries a sample, and another once the parent has signalled.
void carry_twice(Channel& parent) {
  const Plugin plugin;
  const Duplex duplex(parent, plugin);
  carry(duplex);
  parent.signal();
  parent.await_signal();
  carry(duplex);
}

TEST_F(SilentPeer, FrozenWhileWeWaitToReceive) {
  Child peer(connect_and_idle);
  const Plugin plugin;
  const Duplex duplex = connect_to_idler(peer, plugin);
  peer.freeze();
  Flow flow(duplex.in, Plan::of({bulk}));
  std::vector<std::string> words = names_of(peer);
  words.insert(words.end(), {plugin.properties().name, "receive"});
  expect_report_then_error(words, [&] { flow.step(); });
  peer.kill();
}

TEST_F(SilentPeer, FrozenWhileWeWaitToSend) {
  Child peer(connect_and_idle);
  const Plugin plugin;
  const Duplex duplex = connect_to_idler(peer, plugin);
  peer.freeze();
  Flow flow(duplex.out, Plan::of({bulk}).repeated(Flow::endless));
  std::vector<std::string> words = names_of(peer);
  words.emplace_back("send");
  expect_report_then_error(words, [&] { flow.step(); });
  peer.kill();
}

TEST_F(SilentPeer, FrozenBeforeWeConnect) {
  Child peer(listen_and_idle);
  const Plugin plugin;
  auto handle = peer.hear<NetHandle>();
  peer.freeze();
  expect_report_then_error({"connect"}, [&] { EXPECT_FALSE(try_connect(plugin, handle)); });
  peer.kill();
}

TEST_F(SilentPeer, FirewalledBeforeWeConnect) {
  NEEDS_NAMESPACES();
  Network network(1, listen_and_idle);
  const Plugin plugin;
  auto handle = network.peer().hear<NetHandle>();
  network.cut(0, Cut::black_hole);
  expect_report_then_error({"connect"}, [&] { EXPECT_FALSE(try_connect(plugin, handle)); });
  network.peer().kill();
}

TEST_F(SilentPeer, WithNoRailLeft) {
  NEEDS_NAMESPACES();
  Network network(2, [](Channel& parent) {
    EXPECT_EQ(status_of([&] { follow_traffic(parent); }), Status::remote_error);
  });
  const Plugin plugin;
  const Duplex duplex(network.peer(), plugin);
  Traffic traffic(duplex);
  traffic.advance();
  network.cut(0, Cut::black_hole);
  network.cut(1, Cut::near_end_down);
  const auto start = Clock::now();
  EXPECT_EQ(status_of([&] { traffic.run_for(patience()); }), Status::remote_error);
  EXPECT_GT(since(start).count(), (timeout_ - report_).count());
  EXPECT_FALSE(log_.warnings("WEFT_PEER_TIMEOUT").empty());
}

TEST_F(SilentPeer, GoesOnAfterAShorterStop) { stop_and_go_on(10 * timeout_); }

TEST_F(SilentPeer, IsAwaitedForEverIfTheTimeoutIsZero) { stop_and_go_on(Seconds(0)); }

TEST_F(SilentPeer, IsNotWatchedWhileNothingIsAwaited) {
  Child peer(carry_twice);
  const Plugin plugin;
  const Duplex duplex = connect_to_idler(peer, plugin);
  sleep_for(report_ / 2);  // for the last confirmations
  peer.freeze();
  sleep_for(timeout_ + report_);
  peer.thaw();
  peer.signal();
  carry(duplex);
  EXPECT_EQ(log_.warnings(), std::vector<std::string>{});
}

TEST_F(SilentPeer, OneThatComputesIsNeverAnError) {
  Child peer(carry_twice);
  const Plugin plugin;
  const Duplex duplex = connect_to_idler(peer, plugin);
  Flow out(duplex.out, Plan::sample());
  Flow in(duplex.in, Plan::sample());
  repeat_for(timeout_ + report_, [&] {
    out.step();
    in.step();
  });
  peer.signal();
  finish(std::array{&out, &in});
}

TEST_F(SilentPeer, AWholeJobMayBeSuspended) {
  Child first([&](Channel& scheduler) {
    Child second(follow_traffic);
    const Plugin plugin;
    const Duplex duplex(second, plugin);
    Traffic traffic(duplex);
    traffic.advance();
    second.freeze();
    scheduler.tell(second.pid());
    traffic.run_until(
        "the job to resume", [&] { return scheduler.ready(); }, 2 * patience());
    traffic.advance();
    traffic.stop(second);
  });
  const auto second = first.hear<pid_t>();
  first.freeze();
  sleep_for(timeout_ + report_);
  first.thaw();
  sleep_for(report_ / 4);
  ASSERT_EQ(kill(second, SIGCONT), 0);
  first.signal();
}

}  // namespace
}  // namespace weft::test
