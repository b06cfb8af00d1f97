// Verdicts on jobs whose all-reduces use a tree, where NCCL stamps most kernels' ends too early.
#include <gtest/gtest.h>

#include "base/text.h"
#include "inquiry/judge.h"

namespace weft::test {
namespace {

using Kind = diagnosis::Finding::Kind;
using State = RecordedOperation::State;

// Four ranks, each on a host of its own. They are watched for the last 2 s.
class OnATree : public testing::Test {
 protected:
  static constexpr int ranks = 4;
  static constexpr Time early_end = 3us;

  OnATree() {
    for (int rank = 0; rank < ranks; ++rank) {
      reports_[rank].who = {format("node{}", rank), 1, rank};
      reports_[rank].communicators.push_back({1, "", ranks, rank, "", ranks, true});
    }
  }

  // Each rank computes for its time, and then joins. Only rank 0, the root, stamps its true end.
  void all_reduce(const std::array<Time, ranks>& computing, bool hosts_run_ahead = false) {
    const Time end = now_ + std::ranges::max(computing) + 50us;
    for (int rank = 0; rank < ranks; ++rank) {
      const Time start = now_ + computing[rank];
      const Time delay = hosts_run_ahead ? computing[rank] : Time{};
      add(rank, start - delay, delay, rank == 0 ? end - start : early_end);
    }
    now_ = end;
  }

  void add(int rank, Time launched, Time delay, Time duration) {
    CommunicatorReport& record = reports_[rank].communicators[0];
    record.operations.push_back({{Function::all_reduce, DataType::float32, 0, 8},
                                 record.launched = ++record.collectives,
                                 0,
                                 State::finished,
                                 launched + skews_[rank],
                                 delay,
                                 duration,
                                 true});
    record.last_active = launched + delay + skews_[rank];
    record.early_time = record.barrier_time = record.kernel_time += duration;
    record.queued_time += delay;
  }

  // The job goes on with `step` while the last rank's report is awaited.
  void take(std::array<Report, ranks>& reports, const std::function<void()>& step) {
    for (int rank = 0; rank < ranks; ++rank) {
      if (rank == ranks - 1) run_for(last_reports_after_, step);
      reports[rank] = reports_[rank];
      reports[rank].taken = now_ + skews_[rank];
      reports[rank].communicators[0].keep_operations(256);
    }
  }

  void run_for(Time time, const std::function<void()>& step) {
    for (const Time until = now_ + time; now_ < until;) step();
  }

  diagnosis::Finding verdict_on(const std::function<void()>& step) {
    std::array<Report, ranks> earlier;
    std::array<Report, ranks> later;
    take(earlier, step);
    run_for(2s, step);
    take(later, step);
    std::array<diagnosis::Sighting, ranks> sightings;
    for (int rank = 0; rank < ranks; ++rank) {
      sightings[rank] = {&later[rank].who, &later[rank], &earlier[rank]};
    }
    const diagnosis::Groups groups(sightings);
    diagnosis::Findings findings = find_stall(groups, 1s);
    if (findings.empty()) findings = find_slow_ranks(groups);
    return findings.empty() ? judge_the_rest(groups) : findings.front();
  }

  static auto blamed(const diagnosis::Finding& finding) {
    return std::pair(finding.kind, finding.nodes);
  }
  static auto only(Kind kind, size_t rank) { return std::pair(kind, std::vector{rank}); }

  std::array<Report, ranks> reports_;
  std::array<Time, ranks> skews_{};
  Time last_reports_after_{};
  Time now_ = 100s;
};

TEST_F(OnATree, TheLeavesOfAHealthyJobAreNotBlamed) {
  EXPECT_EQ(verdict_on([&] { all_reduce({5us, 50us, 50us, 50us}); }).nodes, std::vector<size_t>{});
}

TEST_F(OnATree, HostsThatComeTogetherAreHealthy) {
  skews_ = {0ms, 4ms, -3ms, 1ms};
  EXPECT_EQ(verdict_on([&] { all_reduce({95ms, 100ms, 100ms, 100ms}); }).kind, Kind::healthy);
}

TEST_F(OnATree, RanksThatTakeTurnsAtComingLastAreHealthyWheneverTheyReport) {
  std::array<Time, ranks> computing{20us, 20us, 20us, 150us};
  const auto step = [&] {
    std::ranges::rotate(computing, computing.begin() + 1);
    all_reduce(computing);
  };
  EXPECT_EQ(verdict_on(step).kind, Kind::healthy);
  for (Report& report : reports_) report.communicators[0].hosts = 1;
  last_reports_after_ = 30ms;
  EXPECT_EQ(verdict_on(step).kind, Kind::healthy);
}

TEST_F(OnATree, WaitsThatTheClocksMayExplainAreNotCalledHealthy) {
  const auto step = [&] { all_reduce({1ms, 1ms, 9ms, 1ms}); };
  EXPECT_EQ(blamed(verdict_on(step)), std::pair(Kind::unknown, std::vector<size_t>{}));
}

TEST_F(OnATree, ALateLeafIsNamedAlone) {
  skews_ = {0ms, 4ms, -3ms, 1ms};
  EXPECT_EQ(blamed(verdict_on([&] {
              all_reduce({50ms, 50ms, 150ms, 50ms});
            })),
            only(Kind::late, 2));
}

TEST_F(OnATree, ALateRootIsNamed) {
  EXPECT_EQ(blamed(verdict_on([&] {
              all_reduce({150ms, 50ms, 50ms, 50ms});
            })),
            only(Kind::late, 0));
}

TEST_F(OnATree, ASlowGpuIsToldFromALateHost) {
  const auto step = [&] { all_reduce({50ms, 150ms, 50ms, 50ms}, true); };
  EXPECT_EQ(blamed(verdict_on(step)), only(Kind::gpu_slow, 1));
}

TEST_F(OnATree, OnOneHostTheLatestOfManyShortOperationsTell) {
  for (Report& report : reports_) report.communicators[0].hosts = 1;
  EXPECT_EQ(blamed(verdict_on([&] { all_reduce({1ms, 1ms, 1ms, 2ms}); })), only(Kind::late, 3));
}

TEST_F(OnATree, AClockThatIsAheadBlamesNobody) {
  skews_[3] = 80ms;
  const auto step = [&] {
    all_reduce({200ms, 200ms, 200ms, 200ms});
    all_reduce({});
  };
  EXPECT_EQ(blamed(verdict_on(step)), std::pair(Kind::unknown, std::vector<size_t>{}));
}

// Under CollNet no rank's kernel seems to wait.
TEST_F(OnATree, RanksThatSeemFinishedStillWaitForOneThatHasNotCome) {
  all_reduce({});
  for (const int rank : {0, 1, 3}) add(rank, now_, {}, early_end);
  now_ += 20s;
  EXPECT_EQ(blamed(verdict_on([&] { now_ += 1s; })), only(Kind::late, 2));
}

TEST_F(OnATree, ARootThatAloneSeemsToRunIsNotCalledStuck) {
  all_reduce({});
  reports_[0].communicators[0].operations.back().state = State::running;
  now_ += 20s;
  EXPECT_EQ(verdict_on([&] { now_ += 1s; }).kind, Kind::unknown);
}

}  // namespace
}  // namespace weft::test
