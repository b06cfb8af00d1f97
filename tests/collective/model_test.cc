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
  return model.improve(offers, bytes, true).value_or(costs.least()).algorithm;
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
  EXPECT_EQ(classify_round_trip(0us, 0us), 10us);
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

// Microseconds for an all-reduce with NCCL 2.28.3 on an emulated wire of 10 Gbit/s.
TEST(Model, ChoosesWithinAQuarterOfTheBestThatWasMeasured) {
  const struct {
    size_t hosts;
    microseconds round_trip;
    size_t bytes;
    double ring, tree, collnet;
  } rows[] = {
      {2, 1ms, 128 * KiB, 1220, 1237, 722},      {2, 1ms, 512 * KiB, 1461, 1645, 1118},
      {2, 1ms, 1 * MiB, 1887, 2107, 1549},       {2, 1ms, 4 * MiB, 4080, 4090, 4539},
      {2, 1ms, 64 * MiB, 54676, 54626, 68501},   {2, 10ms, 256 * KiB, 10587, 10622, 5668},
      {2, 10ms, 1 * MiB, 11046, 11347, 6323},    {2, 10ms, 4 * MiB, 12921, 12839, 23078},
      {2, 10ms, 16 * MiB, 28892, 19717, 89401},  {2, 10ms, 64 * MiB, 110968, 66122, 345619},
      {4, 100us, 128 * KiB, 681, 694, 484},      {4, 100us, 512 * KiB, 949, 1682, 1530},
      {4, 100us, 4 * MiB, 5571, 7209, 10867},    {4, 100us, 64 * MiB, 81267, 108138, 162799},
      {4, 1ms, 128 * KiB, 3400, 2539, 1064},     {4, 1ms, 512 * KiB, 3732, 3520, 1971},
      {4, 1ms, 1 * MiB, 4097, 4712, 3452},       {4, 1ms, 4 * MiB, 6999, 8248, 12104},
      {4, 1ms, 64 * MiB, 81729, 108786, 187121}, {4, 10ms, 256 * KiB, 30961, 21085, 6067},
      {4, 10ms, 2 * MiB, 32288, 24335, 14930},   {4, 10ms, 4 * MiB, 33654, 26930, 27750},
      {4, 10ms, 16 * MiB, 40677, 38842, 99994},  {4, 10ms, 64 * MiB, 159308, 130546, 401825},
  };
  for (const auto& [hosts, round_trip, bytes, ring, tree, collnet] : rows) {
    for (const bool has_collnet : {false, true}) {
      const Algorithm choice = modelled_choice(hosts, round_trip, bytes, has_collnet);
      const double time = choice == Algorithm::ring   ? ring
                          : choice == Algorithm::tree ? tree
                                                      : collnet;
      SCOPED_TRACE(format("{} hosts, {} us, {} bytes", hosts, round_trip.count(), bytes));
      EXPECT_LE(time, 1.25 * std::min({ring, tree, has_collnet ? collnet : ring}));
      EXPECT_LE(time, 1.03 * ring);
    }
  }
}

// A wire of 100 us is often measured as this class. There CollNet took 1,189 us and a ring 917.
TEST(Model, SendsNoMoreBytesForTripsThatIdleCpusHaveLengthened) {
  EXPECT_EQ(modelled_choice(4, 300us, 256 * KiB, true), Algorithm::ring);
  EXPECT_EQ(modelled_choice(4, 300us, 64 * KiB, true), Algorithm::collnet_chain);
}

TEST(Model, LeavesAPathWithoutAWireToNccl) {
  EXPECT_EQ(modelled_choice(2, classify_round_trip(0us, 0us), 16 * KiB, true), Algorithm::ring);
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
