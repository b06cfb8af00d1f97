// The tuner under a profile that has `tune` lines.
#include <filesystem>
#include <fstream>

#include "collective/driver.h"
#include "platform/profile.h"

namespace weft::test {
namespace {

constexpr Method tree_ll{abi::Algorithm::tree, abi::Protocol::ll};
constexpr Method ring_ll{abi::Algorithm::ring, abi::Protocol::ll};
constexpr const char* usual_rules =
    "shape 2 ranks on 2 hosts\n"
    "tune all-reduce Tree/LL 64 KiB to 1 MiB\n"
    "tune all-reduce Tree/LL128 1 MiB to 4 MiB\n"
    "tune all-gather Ring/LL 1M to 2M\n";

class TunedProfile : public UnderCollNet {
 protected:
  // Returns the directory that holds it.
  std::string profile(const std::string& name, const std::string& rules) const {
    const std::filesystem::path directory = std::filesystem::path(state_) / name;
    std::filesystem::create_directories(directory);
    std::ofstream(directory / (name + ".profile")) << "weft-profile 3\nmachine *\n" << rules;
    return directory;
  }

  static bool is_untouched(const Communicator& communicator, size_t bytes, int operations = 1) {
    const Costs costs(2, bytes, false);
    return communicator.tuned(costs, bytes, operations) == costs;
  }

  const Environment without_collnet_{{"NCCL_COLLNET_ENABLE", "0"}};
};

TEST_F(TunedProfile, IsFollowedFromTheSecondOperationWithinWhatNcclOffers) {
  const Environment path{{"WEFT_PROFILE_PATH", profile("a", usual_rules)}};
  const Job job = Job::of_hosts(2);
  job.start([&](size_t rank) {
    const Communicator communicator(job, rank);
    EXPECT_TRUE(is_untouched(communicator, MiB));
    EXPECT_EQ(communicator.choice(64 * KiB), tree_ll);
    EXPECT_EQ(communicator.choice(MiB), tree_ll);
    EXPECT_TRUE(is_untouched(communicator, 64 * KiB - 1));
    EXPECT_TRUE(is_untouched(communicator, MiB + 1));  // LL128 is not on offer
    EXPECT_TRUE(is_untouched(communicator, MiB, 2));

    Costs costs(2, MiB, false);
    EXPECT_EQ(communicator.tuned(costs, MiB, 1, abi::Collective::all_gather).least(), ring_ll);
    EXPECT_EQ(communicator.tuned(costs, MiB, 1, abi::Collective::reduce_scatter), costs);
    costs[ring_ll] *= 1024;  // as for FP8
    EXPECT_EQ(communicator.tuned(costs, MiB, 1, abi::Collective::all_gather), costs);
  });
}

TEST_F(TunedProfile, IsNotAppliedToAnotherShape) {
  const Environment path{{"WEFT_PROFILE_PATH", profile("a", usual_rules)}};
  for (const Job& job : {Job({0, 0, 1, 1}), Job({0, 0})}) {
    job.start([&](size_t rank) {
      const Communicator communicator(job, rank);
      for (int operation = 0; operation < 2; ++operation)
        EXPECT_TRUE(is_untouched(communicator, MiB));
    });
  }
}

TEST_F(TunedProfile, IsHiddenByAnEarlierOneOfItsShape) {
  const std::string first = profile("a", "shape 2 ranks on 2 hosts\n");
  const Environment path{{"WEFT_PROFILE_PATH", first + ":" + profile("b", usual_rules)}};
  const Job job = Job::of_hosts(2);
  job.start([&](size_t rank) { EXPECT_FALSE(Communicator(job, rank).has_tuner()); });
}

TEST_F(TunedProfile, RefusesRanksWhoseRulesDiffer) {
  const std::string own = profile("a", usual_rules);
  const std::pair<std::string, Status> others[] = {
      {profile("copy", usual_rules), Status::success},
      {profile("b", "shape 2 ranks on 2 hosts\ntune all-reduce Tree/LL 64K to 2M\n"),
       Status::invalid_usage},
      {"", Status::invalid_usage}};
  for (const auto& other : others) {
    const Job job = Job::of_hosts(2);
    job.start([&](size_t rank) {
      const Environment path{{"WEFT_PROFILE_PATH", rank == 0 ? own : other.first}};
      const LogCapture log;
      const Plugin plugin;
      const Listener listener(plugin);
      const NetHandle handle = job.gather(rank, listener.handle())[1 - rank];
      EXPECT_EQ(status_of([&] { connect(plugin, handle); }), other.second);
      EXPECT_EQ(log.warnings("tuning-profiles=").empty(), other.second == Status::success);
      job.meet(rank);
    });
  }
}

TEST(TuneLines, AreReadAsPeopleTypeThem) {
  const Profile profile =
      parse_profile("p",
                    "weft-profile 3\r\nprovider efa\r\nShape\t16 Ranks on 2 hosts\r\n  TUNE "
                    "all-gather\tpat/simple  0 TO 1.5M # x\r\n");
  EXPECT_EQ(tuning_lines(profile.shape.value(), {"", profile.rules}),
            "shape 16 ranks on 2 hosts\ntune all-gather PAT/Simple 0 to 1536 KiB\n");
}

TEST(TuneLines, WithAMistakeAreRefused) {
  const std::string head = "weft-profile 3\nprovider tcp\n";
  const std::string shaped = head + "shape 4 ranks on 2 hosts\n";
  std::string many = shaped;
  for (int i = 0; i < 257; ++i) many += "tune all-reduce Ring/LL 1 to 2\n";
  const std::pair<std::string, std::string> mistakes[] = {
      {"weft-profile 2\nshape 4 ranks on 2 hosts", "p:2: 'shape' needs 'weft-profile 3'"},
      {head + "tune all-reduce Ring/LL 1 to 2", "p:3: a 'shape' line must come first"},
      {head + "shape 2 ranks on 4 hosts", "p:3: 'shape' is like"},
      {head + "shape 8 ranks on 1 hosts", "p:3: 'shape' is like"},
      {shaped + "shape 8 ranks on 2 hosts", "p:4: 'shape' is given twice"},
      {shaped + "tune", "p:4: 'tune' takes all-reduce"},
      {shaped + "tune all-gather Tree/LL 1 to 2", "p:4: all-gather takes one of Ring/LL,"},
      {shaped + "tune all-reduce Tree/LL 1M", "p:4: 'tune' ends with sizes"},
      {shaped + "tune all-reduce Tree/LL 2M to 1M", "p:4: 'tune' ends with sizes"},
      {many, "p:260: there are more than 256"}};
  for (const auto& [text, start] : mistakes) {
    try {
      parse_profile("p", text);
      ADD_FAILURE() << text;
    } catch (const Error& error) {
      EXPECT_TRUE(std::string_view(error.what()).starts_with(start)) << error.what();
    }
  }
}

}  // namespace
}  // namespace weft::test
