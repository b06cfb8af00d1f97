// Seeded fault schedules. Each ends with every byte correct or with a logged error, and never
// hangs. TEST_SCHEDULES says how many to run, and TEST_SEED which comes first.
#include <thread>

#include "fault/fault.h"
#include "fault/seeded.h"
#include "shim/shim.h"
#include "softefa/softefa.h"

namespace weft::test {
namespace {

using softefa::Micros;

enum class Faults { benign, chaos, failed_call };

// What both ends derive from the seed.
struct Schedule : Seeded {
  using Seeded::Seeded;

  Faults faults = one_of({Faults::benign, Faults::chaos, Faults::chaos, Faults::failed_call});
  const char* lanes = one_of({"0", "0", "2"});
  const char* rails = one_of({"1", "2"});
  const char* stripe = one_of({"4K", "128K"});
  int victim = one_of({0, 1});
  // Not ep_bind: libfabric 1.17 crashes on closing an endpoint that has no address vector.
  const char* failing_call = one_of(
      {"getinfo", "fabric", "domain", "cq_open", "av_open", "av_insert", "endpoint", "enable",
       "getname", "mr_reg", "mr_reg", "mr_enable", "send", "recv", "tsend", "trecv", "write"});
  uint64_t failing_turn = 1 + random() % one_of({2, 6, 40});

  // On the software EFA device.
  softefa::Wire wire{.latency = Micros(one_of({10, 10, 300})),
                     .reorder = Micros(one_of({0, 50, 1000})),
                     .timeout = Micros(one_of({10'000, 100'000}))};
  int dying_nic = one_of({0, 1});
  Micros death{random() % 10'000};  // after connecting
  Micros outage{one_of({0, 0, 2'000, 30'000, 150'000})};
};

// Takes one of this process's NICs down for a while, beside the traffic.
std::jthread start_outage(const Schedule& schedule, int end) {
  const bool due = schedule.faults == Faults::chaos && schedule.victim == end;
  if (!softefa::loaded() || !due || schedule.outage == Micros(0)) return {};
  return std::jthread([&schedule] {
    sleep_for(schedule.death);
    softefa::control().set_link(getpid(), schedule.dying_nic, false);
    sleep_for(schedule.outage);
    softefa::control().set_link(getpid(), schedule.dying_nic, true);
  });
}

void inject(const Schedule& schedule, int end) {
  if (softefa::loaded()) softefa::control().set_wire(schedule.wire);
  shim::set("SHIM_CHAOS", schedule.faults == Faults::chaos ? "1" : "benign");
  const std::string failure = format("{}:{}", schedule.failing_call, schedule.failing_turn);
  const bool fails = schedule.faults == Faults::failed_call && schedule.victim == end;
  shim::set("SHIM_FAIL", fails ? failure.c_str() : "");
}

// Returns early if the peer has given up before connecting: NCCL's bootstrap would tell of that.
// Once there is a connection, only the plugin can.
void work(Channel& peer, bool& offered, const Schedule& schedule, int end) {
  const Plugin plugin;
  const Listener listener(plugin);
  offered = true;
  auto handle = peer.swap(std::optional(listener.handle()));
  if (!handle) return;
  const Comm out = connect(plugin, *handle);
  Comm in;
  await("accept", [&] { return (in = listener.try_accept()) || peer.ready(); });
  if (!in) return;
  const Plan plan = Plan::random(schedule.seed, 24, 128 * KiB);
  Flow sending(out, plan);
  Flow receiving(in, plan);
  const std::jthread outage = start_outage(schedule, end);
  finish(std::array{&sending, &receiving});
}

// True if neither end met an error.
bool run(Channel& peer, const Schedule& schedule, int end) {
  const Environment settings{{"WEFT_LANES", schedule.lanes},
                             {"WEFT_RAILS", schedule.rails},
                             {"WEFT_STRIPE_MIN", schedule.stripe},
                             {"SHIM_SEED", std::to_string(2 * schedule.seed + end)}};
  const LogCapture log;
  inject(schedule, end);
  bool offered = false;
  const Status status = status_of([&] { work(peer, offered, schedule, end); });
  if (!offered) peer.swap(std::optional<NetHandle>());

  EXPECT_TRUE(status == Status::success || schedule.faults != Faults::benign) << status;
  EXPECT_TRUE(status == Status::success || !log.warnings().empty()) << status << " with no word";
  for (const char* object : {"regions", "endpoints", "cqs", "domains"}) {
    EXPECT_EQ(shim::count(object), 0) << object << " outlived finalize";
  }
  return peer.swap(status) == Status::success && status == Status::success;
}

// Much of a schedule is waiting, so the seeds are dealt out to cases that run side by side.
long shares() {
  return std::min(from_environment("TEST_JOBS", 4), from_environment("TEST_SCHEDULES", 40));
}

void run_share(Channel& peer, long share, int end) {
  const NetTable resident(plugin_file());
  const long first = from_environment("TEST_SEED", 1);
  const long last = first + from_environment("TEST_SCHEDULES", 40) - 1;
  long count = 0;
  long errors = 0;
  for (long seed = first + share; seed <= last && !testing::Test::HasFailure(); seed += shares()) {
    // Said beforehand, so that it shows after a crash too.
    if (end == 0) std::fprintf(stderr, "to repeat: TEST_SEED=%ld TEST_SCHEDULES=1\n", seed);
    SCOPED_TRACE(format("TEST_SEED={}", seed));
    EXPECT_NO_THROW(errors += !run(peer, Schedule(seed), end));
    ++count;
  }
  if (end == 1) return;
  std::puts(format("# {} schedules, {} faults at this end, {} ended in an error", count,
                   shim::count("faults"), errors)
                .c_str());
  EXPECT_TRUE(count < 10 || shim::count("faults") > 0);
}

using Schedules = testing::TestWithParam<long>;

TEST_P(Schedules, EndCorrectlyOrInAClearError) {
  if (!shim::loaded()) GTEST_SKIP() << "needs libweft-shim.so in LD_PRELOAD";
  const Environment settings{{"WEFT_PEER_TIMEOUT", setting_of(patience() / 4)}};
  Child peer([](Channel& parent) { run_share(parent, GetParam(), 1); });
  run_share(peer, GetParam(), 0);
}

INSTANTIATE_TEST_SUITE_P(, Schedules, testing::Range(0L, shares()));

// Where a write uses up a receive, the failure of that receive hides the write from its target. The
// sender has seen success, and has nothing more to say.
TEST(LostArrival, IsMadeGoodOrReported) {
  if (!shim::loaded()) GTEST_SKIP() << "needs libweft-shim.so in LD_PRELOAD";
  Child sender([](Channel& parent) {
    const Plugin plugin;
    const Comm out = connect_to(parent, plugin);
    carry(out);
    Flow flow(out, Plan::of({bulk}));
    parent.meet();
    status_of([&] { flow.finish(); });
    parent.await_signal();
  });
  const Plugin plugin;
  const Comm in = accept_from(sender, plugin);
  carry(in);
  Flow flow(in, Plan::of({bulk}));
  repeat_for(Seconds(0.1), [&] { flow.step(); });

  const LogCapture log;
  shim::set("SHIM_ERROR", "1");
  sender.meet();
  await("a fault", [&] { return flow.step() || shim::count("faults") > 0; });
  shim::set("SHIM_ERROR", "");
  EXPECT_TRUE(status_of([&] { flow.finish(); }) == Status::success || !log.warnings().empty());
  sender.signal();
}

}  // namespace
}  // namespace weft::test
