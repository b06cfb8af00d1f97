// A target that dies fails the operations that are open to it.
#include "onesided/segment.h"
#include "support/child.h"

namespace weft::test {
namespace {

using OneSidedDeadTarget = testing::TestWithParam<int>;

constexpr size_t segment_size = 16 * MiB;

TEST_P(OneSidedDeadTarget, FailsOpenOperationsWithinFiveSeconds) {
  const int version = GetParam();
  Child target([version](Channel& parent) {
    const RmaPair group(parent, 1, version);
    const Segment segment(group, segment_size, nullptr);
    parent.signal();
    await_death();
  });
  const LogCapture log;
  const RmaPair group(target, 0, version);
  const Segment segment(group, segment_size, nullptr);
  target.await_signal();

  target.freeze();
  std::vector requests = {
      group.put(segment.at(0), segment.at(0), segment_size / 2, 1),
      group.put(segment.at(0), segment.at(0), 8, 1, {segment.at(segment_size - 8)})};
  if (group.can_get())
    requests.push_back(group.get(segment.at(0), segment.at(segment_size / 2), 8, 1));
  target.kill();

  const auto start = Clock::now();
  for (void* request : requests) {
    EXPECT_EQ(status_of([&] { group.wait(request); }), Status::remote_error);
  }
  EXPECT_LT(since(start), allowance(Seconds(5)));
  EXPECT_EQ(status_of([&] { group.wait(group.put(segment.at(0), segment.at(0), 8, 1)); }),
            Status::remote_error);
  EXPECT_FALSE(log.warnings(std::to_string(target.pid())).empty());
}

INSTANTIATE_TEST_SUITE_P(, OneSidedDeadTarget, testing::ValuesIn(one_sided_versions),
                         [](const auto& table) { return format("v{}", table.param); });

}  // namespace
}  // namespace weft::test
