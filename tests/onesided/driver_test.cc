// The GPU's driver stalls or fails under the agent. These need the stand-in driver.
#include <dlfcn.h>
#include <sys/resource.h>

#include <atomic>
#include <csignal>
#include <random>

#include "gpu/stand_in.h"
#include "onesided/segment.h"
#include "support/child.h"

namespace weft::test {
namespace {

std::atomic<bool> copy_has_begun = false;
std::atomic<bool> copy_may_fail = false;

int stall_and_fail() {
  copy_has_begun = true;
  while (!copy_may_fail) sleep_for(Seconds(0.001));
  return 1;
}

template <class Function>
Function* find_in_stand_in(const char* name) {
  void* call = dlsym(gpu_driver()->calls().library, name);
  if (call == nullptr) throw Failure("the GPU's driver is not the stand-in");
  return reinterpret_cast<Function*>(call);
}

#define STAND_IN(name) find_in_stand_in<decltype(stand_in_##name)>("stand_in_" #name)

// A group of one rank, whose signals are in host memory so that a test reads them with no stream.
struct Alone {
  explicit Alone(size_t size = KiB) : source(group, size, &gpu), target(group, size, &gpu) {}

  void* put(size_t size) const {
    return group.put(source.at(0), target.at(0), size, 0, {signal.at(0)});
  }

  const GpuContext gpu{*gpu_driver(), 0};
  const RmaGroup group{abi::newest_rma, 0, [](const NetHandle& own) { return std::vector{own}; }};
  Segment source;
  Segment target;
  Segment signal{group, sizeof(uint64_t), nullptr};
};

// As by a kernel with work queued behind it, or by a thread in a blocking copy.
struct BlockedProgram {
  BlockedProgram() { block(true); }
  BlockedProgram(const BlockedProgram&) = delete;
  ~BlockedProgram() { block(false); }

  void (*const block)(bool) = STAND_IN(block_primary_contexts);
};

TEST(OneSidedDriver, PutsFinishWhileTheProgramsContextIsBlocked) {
  {
    Alone alone;
    const Data data = random_data(KiB, 1);
    alone.source.write(0, data);
    EXPECT_EQ(STAND_IN(private_contexts)(), 0) << "a job without puts should not pay for one";
    {
      const BlockedProgram blocked;
      alone.group.wait(alone.put(KiB));
      await("the signal", [&] { return alone.signal.word(0) == 1; });
    }
    alone.target.expect(0, data);
    alone.target.verify();
  }
  EXPECT_EQ(STAND_IN(private_contexts)(), 0);
}

// Some of the puts overlap, some are neighbours, and some lie a constant distance apart.
TEST(OneSidedDriver, PutsOfAnyShapeLandInOrderAndWaitForNoTimeSlice) {
  constexpr size_t size = 2 * MiB;
  Alone alone(size);
  Segment words(alone.group, sizeof(uint64_t), &alone.gpu);
  const Data data = random_data(size, 1);
  alone.source.write(0, data);
  std::mt19937 random(1);
  for (uint64_t round = 1; round <= 20; ++round) {
    std::vector<void*> requests;
    for (int series = 0; series < 20; ++series) {
      const size_t bytes = 2 + random() % (size_t{2} << random() % 15);
      const size_t pitch = std::array{bytes, bytes / 2, bytes + 1, 3 * bytes}[random() % 4];
      size_t to = random() % MiB;
      for (size_t count = 1 + random() % 8; count > 0; --count, to += pitch) {
        const size_t from = random() % MiB;
        requests.push_back(
            alone.group.put(alone.source.at(from), alone.target.at(to), bytes, {0, 0, true}));
        alone.target.expect(to, Data(&data[from], &data[from + bytes]));
      }
    }
    requests.push_back(alone.group.put({}, {}, 0, 0, {words.at(0)}));
    alone.group.wait(requests);
    await("the signal", [&] { return words.word(0) == round; });
    alone.target.verify();
  }
  EXPECT_EQ(STAND_IN(time_slices)(), 0);
}

TEST(OneSidedDriver, WithNoPrivateContextABlockedPutFailsWithTheCause) {
  const Environment settings{{"STAND_IN_FAIL", "cuCtxCreate_v2"}};
  const Environment timeout{{"WEFT_PEER_TIMEOUT", format("{}s", allowance(Seconds(2)).count())}};
  const LogCapture log;
  Alone alone;
  alone.group.wait(alone.put(KiB));
  await("the signal", [&] { return alone.signal.word(0) == 1; });
  EXPECT_TRUE(warned_once(log, {"no context of their own", "cuCtxCreate"}));

  const BlockedProgram blocked;
  void* request = alone.put(KiB);
  EXPECT_EQ(status_of([&] { alone.group.wait(request); }), Status::system_error);
  EXPECT_TRUE(alone.group.has_failed());
  EXPECT_EQ(log.warnings("They now fail (WEFT_PEER_TIMEOUT)").size(), 1U);
}

TEST(OneSidedDriver, AProgramThatStaysBlockedIsEndedWithTheCause) {
  const auto stay_blocked = [] {
    const rlimit no_core{};
    setrlimit(RLIMIT_CORE, &no_core);
    const Environment settings{{"STAND_IN_FAIL", "cuCtxCreate_v2"}};
    const Environment timeout{{"WEFT_PEER_TIMEOUT", format("{}s", allowance(Seconds(1)).count())}};
    const Alone alone;
    const BlockedProgram blocked;
    alone.put(KiB);
    sleep_for(patience());
  };
  EXPECT_EXIT(stay_blocked(), testing::KilledBySignal(SIGABRT),
              "Weft ends the process.*for the GPU's driver");
}

TEST(OneSidedDriver, AnyExceptionOnTheAgentFailsTheRequestAndNotTheProcess) {
  struct Foreign {};
  const LogCapture log;
  const Alone alone;
  STAND_IN(intercept_next_copy)([]() -> int { throw Foreign{}; });
  EXPECT_EQ(status_of([&] { alone.group.wait(alone.put(KiB)); }), Status::system_error);
  EXPECT_FALSE(log.warnings("have failed on the GPU").empty());
}

TEST(OneSidedDriver, AStallIsReportedAndNoSignalFollowsACopyThatFailed) {
  const Environment settings{{"WEFT_STALL_REPORT", "1s"}};
  const LogCapture log;
  const GpuContext gpu(*gpu_driver(), 0);
  const RmaGroup group(abi::newest_rma, 0, [](const NetHandle& own) { return std::vector{own}; });
  Segment source(group, KiB, nullptr);
  Segment target(group, KiB, &gpu);
  Segment signals(group, sizeof(uint64_t), &gpu);

  STAND_IN(intercept_next_copy)(stall_and_fail);
  group.wait(group.put(source.at(0), target.at(0), KiB, 0));
  await("the copy", [&] { return group.progress(), copy_has_begun.load(); });
  group.wait(group.put({}, {}, 0, 0, {signals.at(0)}));
  await("the warning", [&] { return group.progress(), !log.warnings("GPU's driver").empty(); });
  copy_may_fail = true;
  await("the failure", [&] { return group.has_failed(); });
  target.deregister();  // which waits for the agent
  EXPECT_EQ(signals.word(0), 0U);
  EXPECT_EQ(log.warnings("CUDA_DEVICE_MAX_CONNECTIONS").size(), 1U);
}

}  // namespace
}  // namespace weft::test
