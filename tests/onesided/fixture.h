// A group of all MPI ranks, on each one-sided table, with segments in host and in GPU memory.
#pragma once

#include <list>

#include "functional/ranks.h"
#include "onesided/segment.h"

namespace weft::test {

class OneSidedTest : public RankTest, public testing::WithParamInterface<std::tuple<int, bool>> {
 public:
  // Like "v14_gpu".
  static std::string name_of(const testing::TestParamInfo<ParamType>& info);

 protected:
  void SetUp() override;
  void TearDown() override;

  static int next() { return (rank() + 1) % ranks(); }
  static int previous() { return (rank() + ranks() - 1) % ranks(); }

  const RmaGroup& group() const { return *group_; }
  // Null in the host cases.
  const GpuContext* gpu() const { return gpu_.get(); }

  // Collective. They last until the test ends.
  Segment& host_segment(size_t size) { return segments_.emplace_back(group(), size, nullptr); }
  Segment& segment(size_t size, uint64_t flags = 0) {
    return segments_.emplace_back(group(), size, gpu(), flags);
  }

  // Collective. Returns once the previous rank's puts to this one have landed, which a finished
  // request alone does not promise.
  void settle();

 private:
  std::unique_ptr<GpuContext> gpu_;
  std::unique_ptr<RmaGroup> group_;
  std::list<Segment> segments_;
  uint64_t settled_ = 0;
};

#define FOR_EVERY_ONE_SIDED_TABLE(Suite)                                                 \
  INSTANTIATE_TEST_SUITE_P(                                                              \
      , Suite, testing::Combine(testing::ValuesIn(one_sided_versions), testing::Bool()), \
      OneSidedTest::name_of)

}  // namespace weft::test
