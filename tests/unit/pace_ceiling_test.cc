// What compression takes a wire's pace to be, while coding slows the path.
#include "parcel/pace_ceiling.h"

#include <gtest/gtest.h>

namespace weft {
namespace {

class Ceiling : public testing::Test {
 protected:
  // Gives the ceiling after a second at this pace, with this part of the time spent in coding.
  double after_a_second(double pace, double coding_share, double rated) {
    for (int window = 0; window < 100; ++window) {
      loaded_ = {loaded_.bytes + static_cast<uint64_t>(1e7 / pace), loaded_.time + 10ms};
      coding_ += duration_cast<Time>(coding_share * 10ms);
      ceiling_.update(loaded_, coding_, rated);
    }
    return ceiling_.value();
  }

  void lose_the_path() { loaded_ = {}; }

 private:
  PaceCeiling ceiling_;
  PathEstimate::Throughput loaded_;
  Time coding_{};
};

TEST_F(Ceiling, ReturnsToTheNicsSpeedWhereCodingIsTheLimit) {
  EXPECT_NEAR(after_a_second(3, 0, 0.8), 3, 0.01);
  EXPECT_NEAR(after_a_second(2.5, 0.85, 0.8), 0.8, 0.01);
}

TEST_F(Ceiling, IsWhatCodingCannotExplainOnANicWithoutASpeed) {
  EXPECT_NEAR(after_a_second(2.5, 0.9, 0), 0.25, 0.01);
}

TEST_F(Ceiling, FollowsAPathThatIsSlowerThanItsNic) {
  EXPECT_NEAR(after_a_second(8, 0.25, 0.8), 6, 0.01);
}

TEST_F(Ceiling, FollowsASlowStandbyThatTakesOver) {
  EXPECT_NEAR(after_a_second(0.1, 0, 0.1), 0.1, 0.01);
  lose_the_path();
  EXPECT_NEAR(after_a_second(8, 0.25, 8), 8, 0.01);
}

TEST_F(Ceiling, FollowsANicThatCarriesMoreThanItSays) {
  EXPECT_NEAR(after_a_second(0.3, 0.5, 8), 0.3, 0.01);
}

}  // namespace
}  // namespace weft
