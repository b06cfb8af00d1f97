// Aborts, early exits and forks. NCCL aborts by deregistering, freeing and only then closing.
#include <sys/mman.h>
#include <unistd.h>

#include <csignal>
#include <deque>
#include <thread>

#include "fault/fault.h"
#include "shim/shim.h"
#include "support/usage.h"

// LeakSanitizer asks this at exit.
extern "C" [[gnu::visibility("default")]] int __lsan_is_turned_off() {
  return weft::test::leaks_are_expected;
}

namespace weft::test {
namespace {

// More than the sockets between two processes hold, so an abort finds some of it under way.
Plan heavy_plan() { return Plan::of({8 * MiB, 8, 3 * MiB}).repeated(Flow::endless); }

// Deregisters under open requests and puts the memory to another use.
void abort_flow(Flow& flow) {
  const auto start = Clock::now();
  flow.buffer().release();
  EXPECT_LT(since(start).count(), allowance(Seconds(5)).count());
  blank(flow.buffer().bytes());
}

void run_a_while(Flow& flow) {
  await("some messages", [&] { return flow.step(), flow.finished_groups() >= 2; });
  flow.post();
}

// The parameter says whether the end that aborts is the sender.
class Abort : public testing::TestWithParam<bool> {
 protected:
  static Comm one_way(Channel& peer, const Plugin& plugin, bool send) {
    return send ? connect_to(peer, plugin) : accept_from(peer, plugin);
  }

  // The other end. Flow would notice bytes that were read from the sender's reused memory.
  static void suffer_abort(Channel& parent) {
    const Plugin plugin;
    const Duplex bystander(parent, plugin);
    const Comm comm = one_way(parent, plugin, !GetParam());
    Flow flow(comm, heavy_plan());
    Traffic traffic(bystander);
    EXPECT_EQ(status_of([&] {
                traffic.run_until(
                    "an error", [&] { return flow.step(), false; }, 2 * patience());
              }),
              Status::remote_error);
    parent.signal();
    traffic.follow(parent);
  }

  static void abort(bool frozen) {
    Child peer(suffer_abort);
    const Plugin plugin;
    const Duplex bystander(peer, plugin);
    Comm comm = one_way(peer, plugin, GetParam());
    Traffic traffic(bystander);
    traffic.advance();
    Flow flow(comm, heavy_plan());
    run_a_while(flow);

    if (frozen) peer.freeze();
    abort_flow(flow);
    if (frozen) peer.thaw();
    traffic.advance();
    comm.close();

    traffic.run_until("the peer's error", [&] { return peer.ready(); });
    peer.await_signal();
    traffic.advance();
    traffic.stop(peer);
    verify_blank(flow.buffer().bytes(), "deregistered memory");
  }
};

TEST_P(Abort, FailsThePeerAndSparesMemoryAndOtherConnections) { abort(false); }

TEST_P(Abort, DoesSoWhileThePeerIsFrozen) { abort(true); }

TEST_P(Abort, NeverWaitsLongForAFrozenPeer) {
  Child peer([](Channel& parent) {
    const Plugin plugin;
    std::vector<Comm> comms(8);
    for (Comm& comm : comms) comm = one_way(parent, plugin, !GetParam());
    for (Comm& comm : comms) carry(comm);
    parent.signal();
    await_death();
  });
  Clock::time_point start;
  {
    const Plugin plugin;
    std::vector<Comm> comms(8);
    for (Comm& comm : comms) comm = one_way(peer, plugin, GetParam());
    for (Comm& comm : comms) carry(comm);
    peer.await_signal();
    peer.freeze();
    start = Clock::now();
    for (Comm& comm : comms) {
      Flow(comm, Plan::of({8, bulk})).post();
      comm.close();
    }
  }
  EXPECT_LT(since(start).count(), allowance(Seconds(10)).count());
  peer.kill();
}

TEST_P(Abort, ClosingFailsWhatThePeerStillWaitsFor) {
  Child peer([](Channel& parent) {
    const Plugin plugin;
    carry(one_way(parent, plugin, GetParam()));
    parent.await_signal();
  });
  const Plugin plugin;
  const Comm comm = one_way(peer, plugin, !GetParam());
  carry(comm);
  const LogCapture log;
  EXPECT_EQ(status_of([&] { carry(comm, Plan::of({bulk})); }), Status::remote_error);
  EXPECT_TRUE(warned_once(log, names_of(peer)));
  peer.signal();
}

INSTANTIATE_TEST_SUITE_P(, Abort, testing::Bool(),
                         [](const auto& end) { return end.param ? "sender" : "receiver"; });

// The parameter is the table's version: before v11 there is no finalize.
using EarlyExit = testing::TestWithParam<int>;

// The receiver takes each message only once the sender has had the time to leave.
TEST_P(EarlyExit, ASlowReceiverStillGetsEverything) {
  const std::vector<size_t> sizes{bulk, 8, 0, 8 * KiB, 8 * KiB, 100, 8};
  Child sender([&](Channel& parent) {
    const Plugin plugin(GetParam());
    carry(connect_to(parent, plugin), Plan::of(sizes));
    if (GetParam() < 11) _exit(0);
  });
  const Plugin plugin;
  const Comm comm = accept_from(sender, plugin);
  const Buffer buffer(comm, bulk);
  for (size_t i = 0; i < sizes.size(); ++i) {
    sleep_for(Seconds(0.15));
    ASSERT_EQ(comm.wait(comm.receive(buffer.whole())), sizes[i]);
    verify(buffer.bytes().first(sizes[i]), message_number(0, i, 0));
  }
}

TEST_P(EarlyExit, ReceivesThatWereFilledSucceedAfterTheSenderHasGone) {
  const Plan plan = Plan::random(3, 30, 64 * KiB);
  Child sender([&](Channel& parent) {
    const Plugin plugin(GetParam());
    carry(connect_to(parent, plugin), plan);
    if (GetParam() < 11) _exit(0);
  });
  const LogCapture log;
  const Plugin plugin;
  const Comm comm = accept_from(sender, plugin);
  Flow flow(comm, plan, 32 * MiB);
  await("all receives to be posted", [&] { return flow.post(), flow.open_requests() == 30; });
  sender.join();
  sleep_for(Seconds(0.2));
  flow.finish();
  EXPECT_EQ(log.warnings(), std::vector<std::string>{});
}

// The child stays frozen until the result is destroyed, or for 5 s, since an exit may wait for it.
std::jthread freeze_a_while(Child& child) {
  child.freeze();
  return std::jthread([&child](const std::stop_token& stop) {
    const auto start = Clock::now();
    while (!stop.stop_requested() && since(start) < Seconds(5)) sleep_for(Seconds(0.01));
    child.thaw();
  });
}

// A host that is short of CPU time can hold a rank up for longer than its sender waits.
TEST(Teardown, AReceiverThatWasFrozenWhileItsSenderClosedGetsAllThatWasDone) {
  const Plan plan = Plan::random(3, 30, 64 * KiB);
  Child receiver([&](Channel& parent) {
    const Plugin plugin;
    const Comm comm = accept_from(parent, plugin);
    Flow flow(comm, plan, 32 * MiB);
    await("all receives to be posted", [&] { return flow.post(), flow.open_requests() == 30; });
    parent.await_signal();
    flow.finish();
  });
  {
    std::jthread frozen;
    const Plugin plugin;
    const Comm comm = connect_to(receiver, plugin);
    carry(comm, plan);
    frozen = freeze_a_while(receiver);
  }
  receiver.signal();
  receiver.join();
}

// Small sends are done before they have arrived, and these are more than a frozen rank's sideband
// takes in.
TEST(Teardown, AReceiverThatIsFrozenAsItsSenderEndsGetsAllThatWasDone) {
  const Plan plan = Plan::of({2000}).repeated(120);
  Child receiver([&](Channel& parent) {
    const Plugin plugin;
    const Comm comm = accept_from(parent, plugin);
    carry(comm);
    parent.signal();
    parent.await_signal();
    carry(comm, plan);
  });
  {
    std::jthread frozen;
    const Plugin plugin;
    const Comm comm = connect_to(receiver, plugin);
    carry(comm);
    receiver.await_signal();
    frozen = freeze_a_while(receiver);
    carry(comm, plan);
  }
  receiver.signal();
  receiver.join();
}

TEST_P(EarlyExit, ExitMayComeInTheMiddleOfTraffic) {
  Child peer([&](Channel& parent) {
    const Plugin plugin(GetParam());
    const Duplex duplex(parent, plugin);
    Traffic traffic(duplex);
    traffic.advance();
    std::exit(0);
  });
  const Plugin plugin;
  const Duplex duplex(peer, plugin);
  EXPECT_EQ(status_of([&] { Traffic(duplex).run_for(patience()); }), Status::remote_error);
}

INSTANTIATE_TEST_SUITE_P(, EarlyExit, testing::Values(10, 12), testing::PrintToStringParamName());

// `test` stores the size under a lock, which the exit then cannot have.
TEST(Teardown, ASignalHandlerMayExitInTheMiddleOfACall) {
#ifdef __SANITIZE_THREAD__
  GTEST_SKIP() << "ThreadSanitizer objects to exit in a signal handler";
#endif
  Child child([](Channel&) {
    leaks_are_expected = true;
    const Plugin plugin;
    const Duplex duplex(plugin);
    const Buffer source(duplex.out, 8);
    const Buffer target(duplex.in, 8);
    void* request = duplex.in.receive(target.whole());
    duplex.out.wait(duplex.out.send(source.whole()));
    void* unwritable = mmap(nullptr, sizeof(int), PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    std::signal(SIGSEGV, [](int) { std::exit(0); });
    await("the fault", [&] { return duplex.in.test(request, static_cast<int*>(unwritable)); });
    ADD_FAILURE() << "the size was not stored";
  });
  child.join();
}

// With MPI's copy of libfabric, or after a reload, Weft's exit handler stops its threads.
TEST(Teardown, AnExitHandlerDoesNotWaitForEverForTraffic) {
  static std::function<void()> at_exit;
  const Environment workers{{"WEFT_LANES", "1"}};
  Child child([](Channel&) {
    keep_libfabric_loaded();
    std::atexit([] { at_exit(); });
    const Plugin plugin;
    const Duplex duplex(plugin);
    carry(duplex, Plan::of({bulk}).repeated(20));  // for the workers' links to come up
    at_exit = [&] {
      const LogCapture log;
      const Status status = status_of([&] { carry(duplex, Plan::of({bulk})); });
      _exit(status == Status::success || !log.warnings("is exiting").empty() ? 0 : 1);
    };
    std::exit(2);
  });
  child.join();
}

TEST(Teardown, ShardsShareTheirWaitForAFrozenPeer) {
  const Environment settings{{"WEFT_SHARDS", "4"}};
  Child peer([](Channel& parent) {
    const Plugin plugin;
    std::array<Comm, 4> comms;
    for (Comm& comm : comms) carry(comm = accept_from(parent, plugin));
    parent.signal();
    await_death();
  });
  Clock::time_point start;
  {
    const std::array<Plugin, 4> plugins;
    std::deque<Comm> comms;
    for (const Plugin& plugin : plugins) carry(comms.emplace_back(connect_to(peer, plugin)));
    peer.await_signal();
    peer.freeze();
    for (const Comm& comm : comms) Flow(comm, Plan::of({8})).post();
    comms.clear();
    start = Clock::now();
  }
  EXPECT_LT(since(start).count(), allowance(Seconds(7)).count());
  peer.kill();
}

// Replacing it would pause the links to every other peer.
TEST(SharedEndpoint, OutlivesAnAbortWhileThePeerAnswers) {
  Child peer([](Channel& parent) {
    const Plugin plugin;
    const Duplex bystander(parent, plugin);
    const Comm out = connect_to(parent, plugin);
    for (int round = 0; round < 2; ++round) carry(bystander);
  });
  const Plugin plugin;
  const Duplex bystander(peer, plugin);
  const Comm in = accept_from(peer, plugin);
  carry(bystander);
  const long opened = shim::count("endpoint");
  Flow(in, Plan::of({bulk})).post();
  carry(bystander);
  EXPECT_EQ(shim::count("endpoint"), opened);
}

TEST(Teardown, OneOfTwoEqualRegistrationsMayGoUnderTraffic) {
  const Plugin plugin;
  const Duplex duplex(plugin);
  const Buffer source(duplex.out, bulk);
  const Buffer target(duplex.in, bulk);
  Registration twin(duplex.in, target.bytes());
  fill(source.bytes(), 1);
  void* receive = duplex.in.receive(target.whole());
  twin.release();
  EXPECT_EQ(duplex.out.wait(duplex.out.send(source.whole())), bulk);
  EXPECT_EQ(duplex.in.wait(receive), bulk);
  verify(target.bytes(), 1);
}

TEST(Teardown, FinalizeReclaimsWhatAnInterruptedSetUpLeft) {
  Child peer([](Channel& parent) {
    const Plugin plugin;
    const Listener first(plugin);
    const Listener second(plugin);
    parent.tell(std::array{first.handle(), second.handle()});
    const Comm never_accepted = connect_to(parent, plugin);
    parent.meet();
    parent.await_signal();
  });
  const NetTable resident(plugin_file());
  {
    const Plugin plugin;
    carry(Duplex(plugin));
  }
  const long descriptors = open_descriptors();
  const long threads = running_threads();
  {
    const Plugin plugin;
    auto handles = peer.hear<std::array<NetHandle, 2>>();
    NetHandle handle;
    void* unclosed = nullptr;
    require(plugin.table().listen(plugin.context(), 0, handle, unclosed), "listen");
    peer.tell(handle);
    peer.meet();
    peer.freeze();
    for (NetHandle& far : handles) {
      require(plugin.table().connect(plugin.context(), 0, far, unclosed), "connect");
    }
  }
  EXPECT_EQ(open_descriptors(), descriptors);
  await("threads to end", [&] { return running_threads() <= threads; });
  peer.thaw();
  peer.signal();
}

// Before 2.29.7 NCCL may leave user buffers registered.
TEST(Teardown, ACommMayCloseWithMemoryStillRegistered) {
  const Plugin plugin;
  {
    const Memory memory(bulk);
    const Duplex duplex(plugin);
    for (const Comm* comm : {&duplex.out, &duplex.in}) {
      void* region = nullptr;
      require(
          plugin.table().reg_mr(comm->get(), memory.bytes().data(), bulk, abi::ptr_host, region),
          "regMr");
    }
  }
  carry(Duplex(plugin));
}

TEST(Teardown, ForkedProcessesComeAndGoUnderTraffic) {
  Child peer(follow_traffic);
  const LogCapture log;
  const Plugin plugin;
  const Duplex duplex(peer, plugin);
  Traffic traffic(duplex);
  for (int round = 0; round < 3; ++round) {
    traffic.advance();
    // It ends with exit(), which runs the library's destructors without the library's threads.
    // What those threads held is lost to it.
    Child([](Channel&) { leaks_are_expected = true; }).join();
    EXPECT_EQ(std::system("true"), 0);
  }
  traffic.stop(peer);
  EXPECT_EQ(log.warnings(), std::vector<std::string>{});
}

}  // namespace
}  // namespace weft::test
