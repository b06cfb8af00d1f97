// The GPU's driver stalls or fails under the agent. These need the stand-in driver.
#include <dlfcn.h>

#include <atomic>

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

void intercept_next_copy(int (*instead)()) {
  void* call = dlsym(gpu_driver()->calls().library, "stand_in_intercept_next_copy");
  if (call == nullptr) throw Failure("the GPU's driver is not the stand-in");
  reinterpret_cast<void (*)(int (*)())>(call)(instead);
}

TEST(OneSidedDriver, AStallIsReportedAndNoSignalFollowsACopyThatFailed) {
  const Environment settings{{"WEFT_STALL_REPORT", "1s"}};
  const LogCapture log;
  const GpuContext gpu(*gpu_driver(), 0);
  const RmaGroup group(abi::newest_rma, 0, [](const NetHandle& own) { return std::vector{own}; });
  Segment source(group, KiB, nullptr);
  Segment target(group, KiB, &gpu);
  Segment signals(group, sizeof(uint64_t), &gpu);

  intercept_next_copy(stall_and_fail);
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
