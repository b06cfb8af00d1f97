// The classes of path, and the model that chooses a method for each.
#include "collective/driver.h"
#include "platform/nccl_values.h"
#include "platform/path_class.h"

namespace weft::test {
namespace {

using abi::Algorithm;
using abi::Protocol;
using std::chrono::microseconds;

Algorithm modelled_choice(const AllReduceModel& model, size_t bytes, Costs costs) {
  std::vector<Offered> offers;
  for (int i = 0; i < 18; ++i) {
    const Method method{static_cast<Algorithm>(i / 3), static_cast<Protocol>(i % 3)};
    if (costs[method] >= 0) offers.push_back({method, costs[method]});
  }
  costs[{Algorithm::collnet_chain, Protocol::simple}] = -1;
  return model.improve(offers, bytes).value_or(costs.least()).algorithm;
}

Algorithm modelled_choice(size_t hosts, microseconds round_trip, size_t bytes, bool has_collnet) {
  return modelled_choice({{round_trip}, hosts, hosts, usual_nccl_buffer}, bytes,
                         {hosts, bytes, has_collnet});
}

TEST(PathClasses, AreReadAsPeopleTypeThem) {
  EXPECT_EQ(parse_path_class("1ms"), (PathClass{1ms, 10'000}));
  EXPECT_EQ(parse_path_class("0.3 MS, 25GbE"), (PathClass{300us, 25'000}));
  for (const char* bad : {"", "1", "100", "0,5ms", "1ms,", ",10G", "10G,1ms", "1ms,0", "1ms,1G,2",
                          "-1ms", "0ms", "2s", "1ms,fast"}) {
    EXPECT_FALSE(parse_path_class(bad)) << bad;
  }
  for (const PathClass path : {PathClass{30us, 1}, PathClass{100ms, 12'345}}) {
    EXPECT_EQ(parse_path_class(path_class_text(path)), path);
  }
}

TEST(PathClasses, StayUntilThePathHasClearlyChanged) {
  EXPECT_EQ(classify_round_trip(0us, 0us), 30us);
  EXPECT_EQ(classify_round_trip(119us, 0us), 100us);
  EXPECT_EQ(classify_round_trip(1h, 0us), 100ms);
  EXPECT_EQ(classify_round_trip(1800us, 0us), 3ms);
  EXPECT_EQ(classify_round_trip(1800us, 1ms), 1ms);
  EXPECT_EQ(classify_round_trip(2600us, 1ms), 3ms);
  EXPECT_EQ(classify_round_trip(1800us, 1801us), 3ms) << "that was never a class";
  // Wherever a path lies, noise of a third cannot move it from the class that it has first.
  for (Time path = 10us; path < 1s; path += path / 16) {
    const microseconds first = classify_round_trip(path, 0us);
    EXPECT_EQ(classify_round_trip(path * 4 / 3, first), first);
    EXPECT_EQ(classify_round_trip(path * 3 / 4, first), first);
  }
}

TEST(PathClasses, GetBoundedBuffers) {
  EXPECT_EQ(buffer_to_fill({1ms}), 4 * MiB);
  EXPECT_EQ(buffer_to_fill({1ms, 50'000}), 8 * MiB);
  EXPECT_EQ(buffer_to_fill({10ms}), 16 * MiB);
  EXPECT_EQ(buffer_to_fill({1s, 10'000'000}), 16 * MiB);
}

// The speed of sending to all hosts, over that of NCCL's own choice, as measured with NCCL 2.28.9
// on an emulated wire of 10 Gbit/s with a prototype of CollNet.
TEST(Model, TakesCollNetWhereItWasMeasuredToWin) {
  const size_t sizes[] = {8, 16 * KiB, 64 * KiB, 256 * KiB, MiB, 16 * MiB};
  const std::tuple<size_t, microseconds, std::array<double, 6>> rows[] = {
      {2, 100us, {0.96, 1.38, 1.26, 1.02, 0.66, 0.60}},
      {2, 1ms, {1.76, 1.85, 1.74, 1.74, 1.16, 0.81}},
      {4, 100us, {1.33, 2.46, 2.02, 1.13, 0.76, 0.45}},
      {4, 1ms, {3.18, 4.91, 4.24, 2.79, 1.23, 0.36}}};
  for (const auto& [hosts, round_trip, gains] : rows) {
    for (size_t i = 0; i < gains.size(); ++i) {
      if (gains[i] > 1 && gains[i] < 1.35) continue;
      EXPECT_EQ(modelled_choice(hosts, round_trip, sizes[i], true) == Algorithm::collnet_chain,
                gains[i] > 1)
          << hosts << " hosts, " << round_trip.count() << " us, " << sizes[i] << " bytes";
    }
  }
}

// In the same trial, the tree won up to 64 KiB and lost from 1 MiB on.
TEST(Model, TakesTheTreeWhereItWasMeasuredToWin) {
  for (const size_t bytes : {16 * KiB, 64 * KiB, MiB, 16 * MiB, 64 * MiB}) {
    EXPECT_EQ(modelled_choice(4, 1ms, bytes, false),
              bytes < MiB ? Algorithm::tree : Algorithm::ring);
  }
}

TEST(Model, KeepsALongRingOfFp8Out) {
  const AllReduceModel model{{100us}, 16, 16, usual_nccl_buffer};
  Costs costs(16, 1024 * MiB, false);
  EXPECT_EQ(modelled_choice(model, 1024 * MiB, costs), Algorithm::ring);
  for (const Protocol protocol : {Protocol::ll, Protocol::simple}) {
    costs[{Algorithm::ring, protocol}] *= 1024;
  }
  const AllReduceModel far{{30ms, 100}, 16, 16, usual_nccl_buffer};
  for (const auto& each : {model, far}) {
    EXPECT_EQ(modelled_choice(each, 1024 * MiB, costs), Algorithm::tree);
  }
}

TEST(Model, HasPositiveTimesAtTheExtremes) {
  for (const PathClass path : {PathClass{10us, 10'000'000}, PathClass{1s, 1}}) {
    for (const size_t hosts : {2, 100'000}) {
      for (const size_t bytes : {size_t{0}, size_t{1}, SIZE_MAX}) {
        for (int i = 0; i < 12; ++i) {
          const Method method{static_cast<Algorithm>(i / 3), static_cast<Protocol>(i % 3)};
          const AllReduceModel model{path, 8 * hosts, hosts, 1};
          EXPECT_GT(model.time(method, bytes).value_or(1ns), 0ns);
        }
      }
    }
  }
}

}  // namespace
}  // namespace weft::test
