// The tuner tables, and how the ranks come to one class of path.
#include <filesystem>
#include <fstream>
#include <set>
#include <thread>

#include "collective/driver.h"
#include "fault/seeded.h"
#include "host/environment.h"
#include "shim/shim.h"

namespace weft::test {
namespace {

using abi::Algorithm;
using abi::Protocol;

constexpr Method by_collnet{Algorithm::collnet_chain, Protocol::simple};
constexpr Method by_ring{Algorithm::ring, Protocol::simple};

// A method for each power of two.
using Choices = std::array<uint8_t, 32>;

Choices choices_of(const Communicator& communicator) {
  Choices all{};
  for (size_t i = 0; i < all.size(); ++i) {
    const auto [algorithm, protocol] = communicator.choice(size_t{1} << i);
    all[i] = static_cast<int>(algorithm) * 3 + static_cast<int>(protocol);
  }
  return all;
}

// The rest of the last line that has `words`, or "".
std::string logged_after(const LogCapture& log, const std::string& words) {
  std::string rest;
  for (const LogLine& line : log.lines()) {
    if (const size_t at = line.text.find(words); at != line.text.npos) {
      rest = line.text.substr(at + words.size());
    }
  }
  return rest;
}

// Whether NCCL does for every size what it would without Weft's CollNet and tuner.
bool runs_as_before(const Communicator& communicator, size_t hosts) {
  for (size_t bytes = 1; bytes < 4096 * MiB; bytes *= 4) {
    if (communicator.choice(bytes) != Costs(hosts, bytes, false).least()) return false;
  }
  return true;
}

class Tuner : public UnderCollNet {
 protected:
  // Starts two hosts on a path, and expects a class or its absence.
  static void expect_class(Time round_trip, const std::string& name, bool expected = true) {
    const Wire wire(
        2, {.round_trip = std::chrono::duration_cast<std::chrono::microseconds>(round_trip)});
    const Job job = Job::of_hosts(2);
    job.start(
        [&](size_t rank) {
          const LogCapture log;
          const Communicator communicator(job, rank);
          const std::string found = logged_after(log, "measured class of path, ");
          EXPECT_TRUE(!found.empty() && found.starts_with(name + ",") == expected) << found;
          EXPECT_TRUE(log.warnings().empty());
        },
        &wire);
  }
};

TEST_F(Tuner, AndCollNetAreAbsentFromAJobThatAsksForNeither) {
  for (const char* value : {"", "0", "true"}) {
    const Environment settings{{"NCCL_COLLNET_ENABLE", value}, {"WEFT_COLLNET", "on"}};
    const LogCapture log;
    const Job job = Job::of_hosts(1);
    const Library library;
    NetTable net(plugin_file());
    NetContext context;
    require(net.init(context, 7), "init");
    void* collnet = nullptr;
    EXPECT_NE(library.table<abi::CollNet<12>>("CollNet", 12)->init(&collnet, 7, LogCapture::logger),
              Status::success);
    for (int version = 1; version <= 6; ++version) {
      EXPECT_EQ(library.table<void>("Tuner", version), nullptr);
    }
    require(net.finalize(context), "finalize");
    EXPECT_EQ(variable("NCCL_BUFFSIZE"), "");
    EXPECT_TRUE(log.warnings().empty());
  }
  EXPECT_FALSE(std::filesystem::exists(state_));
}

// The second host's head comes before the first's, so the handles are not in the order of the
// hosts.
TEST_F(Tuner, GivesEveryRankTheClassThatTheHostsMeasured) {
  NEEDS_WIRE();
  const Wire wire(2, {.round_trip = 3ms});
  const Environment settings{{"WEFT_COLLNET", "on"}};
  const Job job({0, 1, 1, 0, 1, 0});
  job.start(
      [&](size_t rank) {
        const LogCapture log;
        for (const int version : {11, 12}) {
          const Communicator communicator(job, rank, {.version = version});
          EXPECT_TRUE(job.all_have(rank, choices_of(communicator)));
          EXPECT_EQ(communicator.choice(16 * KiB), by_collnet);
          EXPECT_FALSE(communicator.choice(256 * MiB).uses_collnet());
          EXPECT_EQ(communicator.chunk_size(by_collnet, 1000, 32 * KiB),
                    version == 12 ? KiB : 32 * KiB);
          EXPECT_EQ(communicator.chunk_size(by_collnet, MiB, 64 * KiB), 64 * KiB);
          EXPECT_EQ(communicator.chunk_size(by_ring, 1000, 32 * KiB), 32 * KiB);
          uint32_t sum = rank;
          if (job.is_head(rank)) communicator.all_reduce(sum_of_uint32, &sum, 1);
          EXPECT_EQ(sum, job.is_head(rank) ? 4 + 5 : rank);
        }
        EXPECT_TRUE(logged_after(log, "measured class of path, ").ends_with("ms,10Gbit/s"));
        EXPECT_TRUE(log.warnings().empty());
      },
      &wire);
}

TEST_F(Tuner, AbstainsOnAllRanksUnlessAllHaveTheClass) {
  NEEDS_WIRE();
  const Wire wire(2, {.round_trip = 3ms});
  const Environment settings{{"WEFT_COLLNET", "on"}};
  // The ranks that are cut off stand for those in containers of their own.
  const std::pair<std::vector<size_t>, std::vector<size_t>> hosts_and_cut_off[] = {
      {{0, 0, 1, 1}, {0}}, {{0, 0, 1, 1}, {0, 2}}, {{0, 0, 0, 1}, {}}, {{0, 1, 1}, {}}};
  for (const auto& layout : hosts_and_cut_off) {
    const Job job(layout.first);
    job.start(
        [&](size_t rank) {
          if (std::ranges::count(layout.second, rank) > 0) setenv("NCCL_HOSTID", "apart", 1);
          const LogCapture log;
          const Communicator communicator(job, rank);
          EXPECT_TRUE(communicator.supports(sum_of_uint32));
          EXPECT_TRUE(runs_as_before(communicator, 2));
          EXPECT_TRUE(log.warnings().empty());
        },
        &wire);
  }
}

// The head of NCCL's chain may be a rank that has no group.
TEST_F(Tuner, KeepsHostsOfSeveralRanksOffCollNetByDefault) {
  NEEDS_WIRE();
  const Wire wire(2, {.round_trip = 3ms});
  const Job job({0, 0, 1, 1});
  job.start(
      [&](size_t rank) {
        const LogCapture log;
        EXPECT_TRUE(runs_as_before(Communicator(job, rank), 2));
        EXPECT_TRUE(log.warnings().empty());
      },
      &wire);
  const Environment settings{{"WEFT_PATH_CLASS", "3ms"}};
  job.start([&](size_t rank) { EXPECT_NE(Communicator(job, rank).choice(16 * KiB), by_collnet); },
            &wire);
}

TEST_F(Tuner, LeavesOneHostAlone) {
  const Environment settings{{"WEFT_PATH_CLASS", "1ms"}};
  const Job job({0, 0});
  job.start([&](size_t rank) {
    const Communicator communicator(job, rank);
    Costs costs(2, KiB, false);
    costs[{Algorithm::nvls, Protocol::simple}] = 1;
    EXPECT_EQ(communicator.tuned(costs, KiB), costs);
  });
}

// Neither gets a call of the other tables' `init`.
TEST_F(Tuner, LeavesASharingSplitAndAnotherNetworkAsTheyWere) {
  const Environment settings{{"WEFT_PATH_CLASS", "1ms"}};
  const Library library;
  const auto& tuner = *library.table<abi::Tuner<5>>("Tuner", 5);
  const auto tuned = [&](Costs costs) {
    void* context = nullptr;
    int channels = 0;
    require(tuner.init(&context, 99, 4, 4, LogCapture::logger, nullptr, nullptr), "init");
    require(tuner.getCollInfo(context, abi::Collective::all_reduce, 64 * KiB, 1,
                              costs.values.data(), 7, 3, 0, &channels),
            "getCollInfo");
    require(tuner.finalize(context), "finalize");
    return costs;
  };
  const Costs with_collnet(4, 64 * KiB, true);
  EXPECT_EQ(tuned(with_collnet), with_collnet) << "that CollNet is a switch's";
  const Job job = Job::of_hosts(1);
  const Communicator parent(job, 0);
  EXPECT_EQ(tuned(with_collnet).least(), Costs(4, 64 * KiB, false).least());
}

TEST_F(Tuner, ActsOnAPinnedClassWithinWhatTheUserAllows) {
  const Environment settings{{"WEFT_PATH_CLASS", "1ms"}};
  const Job job = Job::of_hosts(4);
  job.start([&](size_t rank) {
    const Communicator communicator(job, rank);
    const Costs usual(4, 16 * KiB, true);
    EXPECT_EQ(communicator.choice(16 * KiB), by_collnet);
    EXPECT_EQ(communicator.choice(16 * KiB, {abi::DataType::float8_e5m2}).algorithm,
              Algorithm::tree);
    EXPECT_EQ(communicator.choice(64 * MiB), by_ring);
    EXPECT_EQ(communicator.tuned(usual, 16 * KiB, 1, abi::Collective::all_gather), usual);
    EXPECT_FALSE(communicator.tuned(usual, 16 * KiB, 2).least().uses_collnet());
    // As under NCCL_ALGO and NCCL_PROTO.
    for (const Method allowed : {by_collnet, by_ring, Method{Algorithm::tree, Protocol::ll}}) {
      for (const size_t bytes : {KiB, 1024 * MiB}) {
        Costs costs = usual;
        costs.values.fill(-1);
        costs[allowed] = 100;
        EXPECT_EQ(communicator.tuned(costs, bytes), costs);
      }
    }
  });
  EXPECT_FALSE(std::filesystem::exists(state_));
}

TEST_F(Tuner, RefusesRanksThatPinDifferentClasses) {
  const Environment settings{{"NCCL_COLLNET_ENABLE", "0"}};
  const Job job = Job::of_hosts(2);
  job.start([&](size_t rank) {
    const Environment own{{"WEFT_PATH_CLASS", rank == 0 ? "1ms" : ""}};
    const LogCapture log;
    const Plugin plugin;
    const Listener listener(plugin);
    const NetHandle other = job.gather(rank, listener.handle())[1 - rank];
    EXPECT_EQ(status_of([&] { connect(plugin, other); }), Status::invalid_usage);
    EXPECT_FALSE(log.warnings("WEFT_PATH_CLASS=1ms,10Gbit/s").empty());
    job.meet(rank);
  });
}

TEST_F(Tuner, GivesAPinnedLongPathLargerBuffersUnlessTheUserHasChosen) {
  for (const auto& [given, in_force] :
       {std::pair("", "16777216"), std::pair("1048576", "1048576")}) {
    const Environment settings{{"WEFT_PATH_CLASS", "10ms"}, {"NCCL_BUFFSIZE", given}};
    const Plugin plugin;
    EXPECT_EQ(variable("NCCL_BUFFSIZE"), in_force);
  }
}

TEST_F(Tuner, ServesOlderReleasesOnAPinnedClass) {
  const Library library;
  EXPECT_EQ(library.table<void>("Tuner", 3), nullptr);
  const Environment settings{{"WEFT_PATH_CLASS", "1ms"}};
  const Plugin plugin(8);
  const auto& tuner = *library.table<abi::Tuner<3>>("Tuner", 3);
  const auto choice_on = [&](const char* network) {
    const Environment given{{"NCCL_NET", network}};
    void* context = nullptr;
    int channels = 0;
    Costs costs(4, 64 * KiB, false);
    require(tuner.init(4, 4, LogCapture::logger, &context), "init");
    require(tuner.getCollInfo(context, abi::Collective::all_reduce, 64 * KiB, 1,
                              costs.values.data(), 7, 3, &channels),
            "getCollInfo");
    require(tuner.finalize(context), "destroy");
    return costs.least().algorithm;
  };
  EXPECT_EQ(choice_on("Libfabric"), Algorithm::tree);
  EXPECT_EQ(choice_on("Socket"), Algorithm::ring);
}

TEST_F(Tuner, StartsAfterNcclHasPassedOverWeftsNetwork) {
  const Library library;
  NetTable net(plugin_file());
  NetContext net_context;
  require(net.init(net_context, 7), "init");
  require(net.finalize(net_context), "finalize");
  const auto& tuner = *library.table<abi::Tuner<5>>("Tuner", 5);
  void* context = nullptr;
  ASSERT_EQ(tuner.init(&context, 7, 4, 2, LogCapture::logger, nullptr, nullptr), Status::success);
  require(tuner.finalize(context), "finalize");
}

TEST_F(Tuner, IsNeededForCollNetAndSoIsWeftsNetwork) {
  const std::pair<const char*, const char*> rivals[] = {{"NCCL_TUNER_PLUGIN", "none"},
                                                        {"NCCL_NET", "Socket"}};
  for (const auto& rival : rivals) {
    const Environment settings{{rival.first, rival.second}};
    const Job job = Job::of_hosts(2);
    job.start(
        [&](size_t rank) { EXPECT_FALSE(Communicator(job, rank).has_collnet()) << rival.first; });
  }
}

// NCCL may connect only for the algorithm that was chosen, and so would never compare the two.
TEST_F(Tuner, FailsIfCollNetFindsThatPinnedClassesDiffer) {
  const Job job = Job::of_hosts(2);
  job.start([&](size_t rank) {
    const Environment own{{"WEFT_PATH_CLASS", rank == 0 ? "1ms" : "10ms"}};
    const LogCapture log;
    EXPECT_EQ(status_of([&] { Communicator(job, rank); }), Status::invalid_usage);
    EXPECT_FALSE(log.warnings("WEFT_PATH_CLASS=10ms").empty());
  });
}

TEST_F(Tuner, AndCollNetAbstainOnRdma) {
  if (!shim::loaded()) GTEST_SKIP() << "needs libweft-shim.so in LD_PRELOAD";
  const Environment settings{
      {"SHIM_PROFILE", "cxi"}, {"FI_PROVIDER", "cxi"}, {"WEFT_PATH_CLASS", "10ms"}};
  const Job job = Job::of_hosts(4);
  job.start([&](size_t rank) {
    const Communicator communicator(job, rank);
    EXPECT_FALSE(communicator.has_collnet());
    EXPECT_TRUE(runs_as_before(communicator, 4));
    EXPECT_EQ(variable("NCCL_BUFFSIZE"), "");
  });
}

// A busy machine only lengthens a round trip, so each step leaves much room above it.
TEST_F(Tuner, KeepsTheLastClassUntilThePathHasClearlyChanged) {
  NEEDS_WIRE();
  expect_class(20ms, "30ms");
  expect_class(13ms, "30ms");
  expect_class(1ms, "30ms", false);
  for (const auto& file : std::filesystem::directory_iterator(state_ + "/weft/dumps/paths")) {
    std::ofstream(file.path()) << "\xff damaged\n";
  }
  expect_class(20ms, "30ms");
}

// Two classes meet at 17 ms, and seeded pauses push the path to either side of that. The first
// start finds it on the longer side, so that a busy machine cannot change the class in earnest.
TEST_F(Tuner, ChoosesAlikeInTwentyStartsOnANoisyPath) {
  NEEDS_WIRE();
  expect_class(20ms, "30ms");
  Wire wire(2, {.round_trip = 13ms});
  const Job job = Job::of_hosts(2);
  job.start(
      [&](size_t rank) {
        const std::jthread noise([&](const std::stop_token& stop) {
          for (Seeded dice(rank); !stop.stop_requested(); sleep_for(Seconds(0.0002))) {
            wire.hold(rank);
            sleep_for(Seconds(dice.one_of({0.001, 0.003, 0.006})));
            wire.release(rank);
          }
        });
        std::set<std::pair<std::string, Choices>> seen;
        std::set<int> measured;
        for (uint64_t start = 2; start <= 20; ++start) {
          const LogCapture log;
          const Communicator communicator(job, rank, {.id = start});
          ASSERT_EQ(communicator.choice(16 * KiB), by_collnet);
          ASSERT_TRUE(job.all_have(rank, choices_of(communicator)));
          seen.emplace(logged_after(log, "measured class of path, "), choices_of(communicator));
          measured.insert(std::stoi(logged_after(log, "measured a round trip of ")));
        }
        EXPECT_EQ(seen.size(), 1U);
        EXPECT_EQ(seen.begin()->first, "30ms,10Gbit/s");
        if (rank != 0) return;
        std::puts(format("# measured {} to {} us", *measured.begin(), *measured.rbegin()).c_str());
        std::fflush(stdout);
      },
      &wire);
}

}  // namespace
}  // namespace weft::test
