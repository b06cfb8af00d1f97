// What the hardware providers may do to a job, by their source, and how the plugin keeps it from
// harm. Each case runs in a process of its own.
#include <algorithm>
#include <deque>

#include "onesided/segment.h"
#include "shim.h"
#include "softefa/softefa.h"
#include "support/child.h"
#include "support/usage.h"

namespace weft::test {
namespace {

TEST(Slingshot, KeysEndWithTheirRegions) {
  const Environment machine{{"SHIM_PROFILE", "cxi"}};
  Child other([](Channel& parent) {
    const RmaPair group(parent, 1);
    const Segment segment(group, MiB, nullptr);
    parent.meet();
  });
  const RmaPair group(other, 0);
  const Segment segment(group, MiB, nullptr);
  EXPECT_GT(shim::count("writable_bytes"), MiB) << "the segment and the ring";
  EXPECT_EQ(shim::count("lasting_keys"), 0);
  other.meet();
}

TEST(Slingshot, PeersCannotWriteToTaggedReceiveBuffers) {
  const Environment machine{{"SHIM_PROFILE", "cxi"}};
  const Plugin plugin;
  const Duplex duplex(plugin);
  carry(duplex);
  const long rings = shim::count("writable_bytes");
  const Buffer target(duplex.in, MiB);
  EXPECT_EQ(shim::count("writable_bytes"), rings);
}

const Plan long_messages = Plan::of({MiB}).repeated(8);

void send_long_messages(Channel& parent) {
  const Plugin plugin;
  const Duplex duplex(parent, plugin);
  carry(duplex);
  parent.await_signal();
  carry(duplex.out, long_messages);
  parent.meet();
}

// The other end of `send_long_messages`, up to the moment at which its link dies under a read.
struct BrokenRead {
  explicit BrokenRead(Child& sender) : duplex(sender, plugin) {
    carry(duplex);
    shim::set("SHIM_CUT_IN_READ", "1");
    sender.signal();
    await("the cut", [&] { return flow.step(), shim::count("faults") > 0; });
  }

  const Plugin plugin;
  const Duplex duplex;
  Flow flow{duplex.in, long_messages};
};

// The send has succeeded by then.
TEST(Slingshot, ARailMayDieUnderTheReadOfALongMessage) {
  const Environment machine{{"SHIM_PROFILE", "cxi"}, {"SHIM_NICS", "2"}, {"WEFT_RAILS", "2"}};
  Child sender(send_long_messages);
  BrokenRead receiver(sender);
  receiver.flow.finish();
  sender.meet();
}

TEST(Slingshot, ADevicesOnlyNicMayDieLikewiseIfItHasAStandby) {
  const Environment machine{{"SHIM_PROFILE", "cxi"}, {"SHIM_NICS", "2"}, {"WEFT_RAILS", "1"}};
  Child sender(send_long_messages);
  BrokenRead receiver(sender);
  receiver.flow.finish();
  sender.meet();
}

// The link returns while it drains, and both ends then see a success.
TEST(Slingshot, AFailedReadThatAltReadHidesIsMadeAgain) {
  const Environment machine{{"SHIM_PROFILE", "cxi"},
                            {"SHIM_NICS", "2"},
                            {"WEFT_RAILS", "2"},
                            {"SHIM_CUT_SILENT", "1"},
                            {"FI_CXI_RDZV_PROTO", "alt_read"}};
  const LogCapture log;
  Child sender(send_long_messages);
  BrokenRead receiver(sender);
  await("word of the loss", [&] { return receiver.flow.step(), !log.warnings("Rail ").empty(); });
  shim::set("SHIM_CUT", "");
  receiver.flow.finish();
  sender.meet();
}

// The test library ends the process if the receive is cancelled.
TEST(Slingshot, BeforeLibfabric26ADeadPeersReceiveEndsWithItsEndpoint) {
  const Environment machine{
      {"SHIM_PROFILE", "cxi"}, {"SHIM_VERSION", "2.5"}, {"SHIM_CUT_SILENT", "1"}};
  Child sender(send_long_messages);
  BrokenRead receiver(sender);
  sender.kill();
  EXPECT_EQ(status_of([&] { receiver.flow.finish(); }), Status::remote_error);
  receiver.flow.buffer().release();
  shim::set("SHIM_CUT", "");
  carry(Duplex(receiver.plugin));
}

// Each endpoint keeps a hardware context until the process ends.
TEST(OmniPath, CommunicatorsShareOneEndpoint) {
  const Environment machine{{"SHIM_PROFILE", "opx"}};
  const Plugin first;
  const Plugin second;
  const Duplex one(first);
  const Duplex other(second);
  carry(one);
  carry(other);
  EXPECT_EQ(shim::count("endpoints"), 1);
}

class LatePlacement : public testing::TestWithParam<const char*> {};

// The put crosses both rails, and its signal only one.
TEST_P(LatePlacement, ASignalDoesNotOvertakeDataOnAnotherRail) {
  const Environment machine{{"SHIM_PROFILE", GetParam()},
                            {"SHIM_NICS", "2"},
                            {"WEFT_RAILS", "2"},
                            {"SHIM_LATE_MS", "600000"}};
  const auto play = [](Channel& other, int rank) {
    const RmaPair group(other, rank);
    Segment data(group, 2 * MiB, nullptr);
    Segment signal(group, sizeof(uint64_t), nullptr);
    for (uint64_t round = 1; round <= 8; ++round) {
      const Data bytes = random_data(data.size(), round);
      if (rank == 0) {
        data.write(0, bytes);
        group.wait(group.put(data.at(0), data.at(0), data.size(), 1, {signal.at(0)}));
      } else {
        data.expect(0, bytes);
        await("the signal", [&] { return group.progress(), signal.word(0) == round; });
        data.verify();
      }
      other.meet();
    }
  };
  Child origin([&](Channel& parent) { play(parent, 0); });
  play(origin, 1);
}

INSTANTIATE_TEST_SUITE_P(Each, LatePlacement, testing::Values("efa-direct", "verbs"));

TEST(Worker, ItsExceptionFailsTheRequestsAndNotTheProcess) {
  const Environment machine{{"SHIM_PROFILE", "real"}, {"WEFT_LANES", "2"}};
  const LogCapture log;
  const Plugin plugin;
  {
    const Duplex duplex(plugin);
    await("a worker", [&] { return carry(duplex), threads_named("weft-worker") > 0; });
    shim::set("SHIM_THROW", "weft-worker");
    const auto carry_on = [&] { await("an error", [&] { return carry(duplex), false; }); };
    EXPECT_EQ(status_of(carry_on), Status::system_error);
    EXPECT_FALSE(log.warnings("bad_alloc").empty());
  }
  carry(Duplex(plugin));
}

// A write needs no receive there, so nothing but its grant holds it back. The software device ends
// the process if a completion queue overruns.
TEST(UnsolicitedWrites, CannotOverrunTheQueueOfAStoppedReceiver) {
  if (!softefa::loaded()) GTEST_SKIP() << "needs the software EFA device";
  const Environment settings{{"WEFT_EAGER_MAX", "0"}, {"WEFT_CQ_SIZE", "2048"}};
  // Each connection has as many buffers open as NCCL may have.
  constexpr size_t connections = 80;
  Group group;
  for (int tag = 0; tag < 8; ++tag) group.push_back({.size = 64, .tag = tag});
  const Plan plan = Plan{{group}}.repeated(abi::max_requests);

  const auto play = [&](Channel& other, Child* receiver) {
    const Plugin plugin;
    const Duplex duplex(other, plugin);
    std::deque<Comm> comms;
    std::deque<Flow> flows;
    std::vector<Flow*> all;
    while (comms.size() < connections) {
      comms.push_back(receiver ? connect_to(other, plugin) : accept_from(other, plugin));
      all.push_back(&flows.emplace_back(comms.back(), plan, 256 * KiB));
      if (receiver == nullptr) flows.back().post();
    }
    carry(duplex);  // which follows the grants in the stream
    other.meet();
    if (receiver != nullptr) {
      receiver->freeze();
      for (int idle = 0; idle < 100; sleep_for(Seconds(0.001))) {
        const auto finished = std::ranges::count_if(flows, [](Flow& flow) { return flow.step(); });
        idle = finished > 0 ? 0 : idle + 1;
      }
      receiver->thaw();
    }
    finish(all);
    other.meet();
  };
  Child receiver([&](Channel& parent) { play(parent, nullptr); });
  play(receiver, &receiver);
}

}  // namespace
}  // namespace weft::test
