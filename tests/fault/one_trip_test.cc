// What a round trip may cost on TCP, and what it takes to save one. The trips are counted, not
// timed: the wire holds back all that the receiver sends, so nothing that needs an answer finishes.
#include <deque>

#include "fault/fault.h"
#include "support/usage.h"
#include "support/wire.h"

namespace weft::test {
namespace {

// It brings up the flows, and opens TCP's windows.
Plan warm_up() { return Plan::of({bulk}).repeated(64); }

// Sends until nothing more finishes, and returns how many have finished since the flow began.
size_t send_until_held(Flow& flow) {
  for (auto moved_at = Clock::now(); since(moved_at) < allowance(Seconds(0.5));) {
    repeat_for(Seconds(0.01), [&] { moved_at = flow.step() ? Clock::now() : moved_at; });
  }
  return flow.finished_groups();
}

// The parameter says whether the sender has the message's grant before the wire is held.
using OneTrip = testing::TestWithParam<bool>;

TEST_P(OneTrip, CarriesAMessageAndFinishesItsSend) {
  NEEDS_WIRE();
  const size_t sizes[] = {8, 16 * KiB, 16 * KiB + 1, 32 * KiB, 100 * KiB};
  Wire wire(2, {.megabits = 1000, .round_trip = 2ms});
  Child receiver = wire.start(1, [&](Channel& parent) {
    const Plugin plugin;
    const Comm in = accept_from(parent, plugin);
    const Buffer target(in, bulk);
    for (const size_t size : sizes) {
      carry(in, warm_up());
      parent.meet();
      if (!GetParam()) parent.meet();
      void* request = in.receive(target.whole());
      if (GetParam()) repeat_for(Seconds(0.1), [&] { ASSERT_FALSE(in.test(request)); });
      if (GetParam()) parent.meet();
      ASSERT_EQ(in.wait(request), size);
      verify(target.bytes().first(size), size);
      parent.meet();
    }
  });
  wire.enter(0);
  const Plugin plugin;
  const Comm out = connect_to(receiver, plugin);
  const Buffer source(out, bulk);
  for (const size_t size : sizes) {
    carry(out, warm_up());
    receiver.meet();
    if (!GetParam()) sleep_for(Seconds(0.1)), wire.hold(1);
    receiver.meet();
    wire.hold(1);
    fill(source.bytes().first(size), size);
    EXPECT_EQ(out.wait(out.send(source.first(size))), size);
    blank(source.bytes());
    receiver.meet();
    wire.release(1);
  }
}

INSTANTIATE_TEST_SUITE_P(, OneTrip, testing::Bool(),
                         [](const auto& known) { return known.param ? "granted" : "early"; });

struct Leaving {
  const char* name;
  WireShape shape;
  Plan plan;
  bool closes;
};

using DoneSends = testing::TestWithParam<Leaving>;

// Python's multiprocessing ends its children with _exit.
TEST_P(DoneSends, ArriveThoughTheSenderEndsAtOnce) {
  NEEDS_WIRE();
  const Leaving& leaving = GetParam();
  const Wire wire(2, leaving.shape);
  Child sender = wire.start(1, [&](Channel& parent) {
    const Plugin plugin;
    Comm out = connect_to(parent, plugin);
    carry(out, leaving.plan);
    if (leaving.closes) out.close();
    _exit(0);
  });
  wire.enter(0);
  const LogCapture log;
  const Plugin plugin;
  carry(accept_from(sender, plugin), leaving.plan);
  EXPECT_EQ(log.warnings(), std::vector<std::string>{});
}

INSTANTIATE_TEST_SUITE_P(
    , DoneSends,
    testing::Values(
        Leaving{"far", {1000, 100ms}, Plan::of({8 * KiB}).repeated(100), true},
        Leaving{"far_unclosed", {1000, 50ms}, Plan::of({bulk, 8, MiB}).repeated(12), false},
        Leaving{"slow", {2, 2ms}, Plan::of({8 * KiB, 100 * KiB}).repeated(16), true},
        Leaving{"slow_unclosed", {2, 2ms}, Plan::of({8 * KiB, 100 * KiB}).repeated(16), false}),
    [](const auto& leaving) { return leaving.param.name; });

// It takes each message longer to cross than any timeout allows a link to be silent.
TEST(SlowLink, IsNotCalledDown) {
  NEEDS_WIRE();
  const Plan plan = Plan::of({2 * MiB});
  const Wire wire(2, {.megabits = 2, .round_trip = 2ms});
  const auto run = [&](Channel& other) {
    const LogCapture log;
    const Plugin plugin;
    const Duplex duplex(other, plugin);
    Flow out(duplex.out, plan);
    Flow in(duplex.in, plan);
    const auto step = [&] { return out.step(), in.step(), out.done() && in.done(); };
    await("both messages", step, 3 * patience());
    other.meet();
    EXPECT_EQ(log.warnings(), std::vector<std::string>{});
  };
  Child peer = wire.start(1, run);
  wire.enter(0);
  run(peer);
}

// The parameter is the floor that the job's script sets, if any.
using Flows = testing::TestWithParam<unsigned>;

TEST_P(Flows, GrowWhereEachIsLimited) {
  NEEDS_WIRE();
  const Environment settings{{"WEFT_LANES", "0"},
                             {"NCCL_SOCKET_NTHREADS", GetParam() > 0 ? "2" : ""},
                             {"NCCL_NSOCKS_PERTHREAD", std::to_string(GetParam() / 2)}};
  const Wire wire(2, {.megabits = 400, .round_trip = 500us, .flow_megabits = 10});
  Child peer = wire.start(1, follow_traffic);
  wire.enter(0);
  const Plugin plugin;
  const Duplex duplex(peer, plugin);
  Traffic traffic(duplex);
  traffic.run_until(
      "more flows", [&] { return wire.sent_by(0).bulk_flows >= std::max(GetParam(), 8U); },
      3 * patience());
  traffic.stop(peer);
}

INSTANTIATE_TEST_SUITE_P(, Flows, testing::Values(0, 12), testing::PrintToStringParamName());

// The receiver takes what has been sent, and then posts nothing more.
TEST(Credit, ThatReturnsLetsHeldMessagesGo) {
  for (const size_t size : {4 * KiB, bulk}) {
    const Plan plan = Plan::of({size}).repeated(Flow::endless);
    const Plugin plugin;
    const Duplex duplex(plugin);
    Flow sending(duplex.out, plan);
    const size_t ahead = send_until_held(sending);
    ASSERT_GE(ahead, 8U);
    carry(duplex.in, plan.repeated(ahead));
    EXPECT_GE(send_until_held(sending), ahead + ahead / 2);
  }
}

TEST(Credit, IsBoundedAndAStoppedReceiverHoldsBackOnlyItsSender) {
  constexpr size_t memory = 10 * MiB;
  const Environment settings{{"WEFT_BUFFER_MEMORY", std::to_string(memory)}};
  const Plan plan = Plan::of({bulk / 2}).repeated(Flow::endless);
  std::deque<Child> senders;
  while (senders.size() < 8) {
    senders.emplace_back([&](Channel& parent) {
      const Plugin plugin;
      const Comm out = connect_to(parent, plugin);
      Flow flow(out, plan);
      parent.tell(send_until_held(flow) * bulk / 2);
      parent.await_signal();
    });
  }
  Child bystander(follow_traffic);
  const Plugin plugin;
  std::deque<Comm> unread;
  for (Child& sender : senders) unread.push_back(accept_from(sender, plugin));
  size_t taken = 0;
  for (Child& sender : senders) taken += sender.hear<size_t>();
  EXPECT_GT(taken, memory / 8);
  EXPECT_LT(taken, memory / 2);
  const Duplex duplex(bystander, plugin);
  Traffic traffic(duplex);
  traffic.advance();
  traffic.stop(bystander);
  for (Child& sender : senders) sender.signal();
}

TEST(Credit, AndCopiesAreGivenBackByAnIdlePeer) {
  const Plugin plugin;
  const Duplex duplex(plugin);
  Flow sending(duplex.out, Plan::of({MiB}).repeated(Flow::endless));
  const size_t ahead = send_until_held(sending);
  ASSERT_GE(ahead, 4U);
  sending.set_length(sending.posted_groups());
  Flow receiving(duplex.in, Plan::of({MiB}).repeated(sending.posted_groups()));
  const long busy = resident_bytes();
  finish(std::array{&sending, &receiving});
  await("the memory to be given back", [&] {
    sleep_for(Seconds(0.05));
    return resident_bytes() < busy - static_cast<long>(ahead * MiB / 2);
  });
}

}  // namespace
}  // namespace weft::test
