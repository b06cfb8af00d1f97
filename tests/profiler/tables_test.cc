// The profiler's tables, and what the process then reports of itself.
#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <thread>

#include "host/environment.h"
#include "host/files.h"
#include "inquiry/judge.h"
#include "inquiry/neighbours.h"
#include "inquiry/query_stream.h"
#include "profiler/nccl.h"
#include "report/text_form.h"
#include "support/plugin.h"

namespace {
int nccl_release = 0;
}

// NOLINTNEXTLINE(readability-identifier-naming): the plugin looks for it beside the logger
extern "C" [[gnu::visibility("default")]] int ncclGetVersion(int* version) {
  *version = nccl_release;
  return 0;
}

namespace weft::test {
namespace {

using State = RecordedOperation::State;
using Kind = diagnosis::Finding::Kind;

constexpr int with_times = abi::event_collective | abi::event_p2p | abi::event_kernel_channel;
constexpr int without_times = abi::event_collective | abi::event_p2p;

Report own_report() { return ask_own_host(Cancel()).at(0).now; }
CommunicatorReport own_record() { return own_report().communicators.at(0); }
size_t threads() { return list_directory("/proc/self/task").size(); }

class Profiled : public testing::Test {
 protected:
  explicit Profiled(int version = 5) : nccl_(version, LogCapture::logger) {}
  ~Profiled() override {
    for (void* context : contexts_) nccl_.finalize(context);
  }

  void* open(int hosts = 2, int ranks = 4, int rank = 1, uint64_t id = 0xabc) {
    return contexts_.emplace_back(nccl_.init(id, "tp", hosts, ranks, rank));
  }
  Task launch(void* context, const Task& task) const {
    std::vector group{task};
    nccl_.call(context, group);
    return group.front();
  }
  // Its kernel takes 5 us.
  void finish(void* context, const Task& task) {
    const std::vector<void*> channels = nccl_.start_kernel(context, task, stamp_ += 1000);
    nccl_.stop_kernel(channels, stamp_ += 5000);
  }
  void run(void* context, const Task& task) { finish(context, launch(context, task)); }

  const Environment times_{{"WEFT_KERNEL_TIMES", "1"}};
  LogCapture log_;
  NcclProfiler nccl_;
  std::vector<void*> contexts_;
  uint64_t stamp_ = 1;
};

class EachTable : public Profiled, public testing::WithParamInterface<int> {
 protected:
  EachTable() : Profiled(GetParam()) {}
};
INSTANTIATE_TEST_SUITE_P(Version, EachTable, testing::Values(4, 5));

TEST_P(EachTable, RecordsEachOperationWithItsTimes) {
  void* context = open();
  EXPECT_EQ(nccl_.mask(), with_times);
  run(context, {"AllGather", 100, "ncclInt8"});
  run(context, {"Send", 7, "ncclBfloat16", 3});
  nccl_.start_kernel(context, launch(context, {"Reduce", 9, "ncclFloat64", 2}), stamp_);
  launch(context, {"Send", 1, "Unknown", 3});

  const CommunicatorReport record = own_record();
  EXPECT_EQ(record.text(), "communicator 0000000000000abc \"tp\"");
  EXPECT_EQ(std::pair(record.rank, record.ranks), std::pair(1, 4));
  std::vector<std::tuple<uint64_t, std::string, State>> seen;
  seen.reserve(record.operations.size());
  for (const RecordedOperation& it : record.operations)
    seen.emplace_back(it.number, it.call.text(), it.state);
  EXPECT_EQ(seen, (decltype(seen){{1, "AllGather of 100 bytes", State::finished},
                                  {1, "Send of 7 bfloat16 to rank 3", State::finished},
                                  {2, "Reduce of 9 float64 to rank 2", State::running},
                                  {2, "Send of 1 bytes to rank 3", State::queued}}));
  EXPECT_EQ(record.operations[0].duration, 5us);
  EXPECT_EQ(record.barrier_time, 5us);
  EXPECT_EQ(record.bytes, 4 * 100 + 14 + 72 + 1U);
  EXPECT_EQ(log_.warnings(), std::vector<std::string>{});
}

TEST_P(EachTable, NotesThatOnlyARingStampsItsTrueEnd) {
  void* context = open();
  for (const char* algorithm : {"RING", "TREE", "NVLS", "COLLNET_CHAIN"}) {
    run(context, {.function = "AllReduce", .algorithm = algorithm});
    EXPECT_EQ(own_record().operations.back().ends_early, algorithm != std::string_view("RING"));
  }
  EXPECT_EQ(own_record().early_time, 3 * 5us);
}

TEST_P(EachTable, KeepsTheOrderOfLaunchesOnTwoCommunicators) {
  constexpr size_t turns = 100;
  const std::array contexts{open(), open(2, 4, 1, 0xdef)};
  std::vector<Task> group{{"AllReduce"}};
  for (size_t i = 0; i < 2 * turns; ++i) nccl_.call(contexts.at(i % 2), group);
  const Report report = own_report();
  Time last{};
  for (size_t i = 0; i < 2 * turns; ++i) {
    const Time launched = report.communicators.at(i % 2).operations.at(i / 2).launched;
    ASSERT_GT(launched, std::exchange(last, launched));
  }
}

TEST_P(EachTable, IgnoresWhatItCannotPlace) {
  void* context = open();
  void* foreign = &stamp_;  // as under PXN
  const Task old = launch(context, {"AllReduce"});
  for (int bit = 0; bit < (GetParam() == 4 ? 8 : 16); ++bit) {
    abi::Event<5> event{uint64_t{1} << bit, foreign};
    if (event.type == abi::event_collective || event.type == abi::event_p2p) continue;
    for (void* owner : {context, foreign, static_cast<void*>(nullptr)})
      nccl_.stop(nccl_.start(owner, event));
  }
  finish(context, {"AllReduce", 1, "", 0, 2, with_times});  // it has no handle
  nccl_.record(foreign, abi::state_kernel_channel_stop, nullptr);
  EXPECT_EQ(own_record().operations.at(0).state, State::queued);

  // A proxy thread that it shares outlives the communicator, whose log another has taken.
  open(2, 2, 0, 1);
  nccl_.finalize(std::exchange(contexts_.front(), nullptr));
  void* next = open();
  launch(next, {"AllReduce"});
  finish(context, old);
  EXPECT_EQ(own_record().operations.at(0).state, State::queued);

  nccl_.start(next, {abi::event_collective});  // without names
  launch(next, {"Send", 1, "ncclInt8", INT32_MAX});
  EXPECT_EQ(own_record().launched, 3U);
}

TEST_P(EachTable, ReportsAroundTheFirstPendingOperation) {
  void* context = open();
  for (int i = 0; i < 10'000; ++i) run(context, {"AllReduce"});
  for (int i = 0; i < 3000; ++i) launch(context, {"AllReduce"});
  const CommunicatorReport record = own_record();
  EXPECT_EQ(record.collectives, 13'000U);
  EXPECT_EQ(record.operations.size(), 256U);
  EXPECT_EQ(std::ranges::find_if(record.operations, &RecordedOperation::is_pending)->number,
            10'001U);
}

TEST_P(EachTable, DistrustsTheOldStampsOfAReplay) {
  void* context = open();
  run(context, {"AllReduce"});
  run(context, {"AllReduce"});
  EXPECT_TRUE(own_record().timed);
  stamp_ = 1;
  run(context, {"AllReduce"});
  EXPECT_FALSE(own_record().timed);
  EXPECT_EQ(nccl_.mask(), with_times);
}

TEST_P(EachTable, LeavesNoThreadOrSocketAndNoneToAChild) {
  std::thread([] {}).join();  // ThreadSanitizer starts one of its own with the first
  const size_t before = threads();
  open();
  if (const pid_t child = fork(); child == 0) {
    _exit(std::ranges::any_of(list_directory("/proc/self/fd"), [](const std::string& number) {
      char target[8] = {};
      return std::stoi(number) > 2 &&
             readlink(("/proc/self/fd/" + number).c_str(), target, 7) > 0 &&
             target == std::string("socket:");
    }));
  } else {
    int status = -1;
    waitpid(child, &status, 0);
    EXPECT_EQ(status, 0);
  }
  nccl_.finalize(std::exchange(contexts_.front(), nullptr));
  await("the thread to end", [&] { return threads() == before; });
  EXPECT_TRUE(ask_own_host(Cancel()).empty());
}

TEST_P(EachTable, OneSettingTurnsItOff) {
  const Environment off{{"WEFT_PROFILER", "0"}};
  run(open(), {"AllReduce"});
  EXPECT_EQ(nccl_.mask(), 0);
  EXPECT_TRUE(ask_own_host(Cancel()).empty());
}

TEST_P(EachTable, AsksForNoStampsByDefault) {
  const Environment unset{{"WEFT_KERNEL_TIMES", ""}};
  run(open(), {"AllReduce"});
  EXPECT_EQ(nccl_.mask(), without_times);
  EXPECT_EQ(own_record().operations.at(0).state, State::untimed);
}

TEST_F(Profiled, CanBeReadWhileItIsWritten) {
  void* context = open();
  std::atomic<bool> done = false;
  std::thread writer([&] {
    for (size_t count = 1; !done; ++count) run(context, {"AllReduce", count});
  });
  for (int i = 0; i < 20; ++i) {
    for (const RecordedOperation& it : own_record().operations) EXPECT_EQ(it.call.count, it.number);
  }
  done = true;
  writer.join();
}

TEST_F(Profiled, AKernelWithoutStampsIsNoStall) {
  void* context = open();
  launch(context, {"AllReduce"});
  run(context, {"AllGather"});
  EXPECT_EQ(own_record().operations.at(0).state, State::untimed);
}

TEST_F(Profiled, ASendToOneselfEndsTheTrustInTimes) {
  run(open(), {"Send", 1, "ncclInt8", 1});
  EXPECT_FALSE(own_record().timed);
}

TEST_F(Profiled, BroadcastsFromSeveralRootsEndTheStamps) {
  void* context = open();
  run(context, {"Broadcast", 1, "ncclInt8", 0});
  run(context, {"Broadcast", 1, "ncclInt8", 1});
  EXPECT_EQ(nccl_.mask(), with_times);
  std::vector<Task> group{{"Broadcast", 1, "ncclInt8", 0}, {"Broadcast", 1, "ncclInt8", 1}};
  nccl_.call(context, group);
  EXPECT_EQ(nccl_.mask(), without_times);
  open(2, 2, 0, 1);
  EXPECT_EQ(nccl_.mask(), without_times);
}

TEST_F(Profiled, AGraphKeepsTheStamps) {
  void* context = open(1);
  std::vector<Task> graph{{"AllReduce"}};
  nccl_.call(context, graph, true);
  for (int i = 0; i < 3; ++i) nccl_.launch(context, graph);
  EXPECT_EQ(own_record().collectives, 3U);
  std::vector<Task> group{{"Broadcast", 1, "ncclInt8", 0}, {"Broadcast", 1, "ncclInt8", 1}};
  nccl_.call(context, group);
  EXPECT_EQ(nccl_.mask(), with_times);
}

TEST_F(Profiled, AGraphWithoutStampsIsNotCompared) {
  const Environment off{{"WEFT_KERNEL_TIMES", "0"}};
  std::vector<Task> graph{{"AllReduce"}};
  nccl_.call(open(), graph, true);
  EXPECT_EQ(nccl_.mask(), without_times);
  EXPECT_FALSE(own_record().numbered);
}

// One process holds all the ranks, as after ncclCommInitAll.
class OneProcess : public Profiled {
 protected:
  void open_ranks(int ranks) {
    for (int rank = 0; rank < ranks; ++rank) open(2, ranks, rank);
  }
  // Each rank is given a GPU of its own, and the report is taken to be `later`.
  diagnosis::Finding verdict(Time later = 20s) {
    report_ = own_report();
    report_.taken += later;
    for (CommunicatorReport& it : report_.communicators) it.gpu = std::to_string(it.rank);
    const diagnosis::Sighting sighting{&report_.who, &report_};
    const diagnosis::Groups groups({&sighting, 1});
    diagnosis::Findings findings = find_disagreements(groups);
    if (findings.empty()) findings = find_stall(groups, 1s);
    return findings.empty() ? judge_the_rest(groups) : findings.front();
  }
  void start(int rank, const Task& task) {
    nccl_.start_kernel(contexts_[rank], launch(contexts_[rank], task), ++stamp_);
  }

  Report report_;
};

TEST_F(OneProcess, TwoRanksWithoutAHistoryAreBothNamed) {
  open_ranks(2);
  start(0, {"AllReduce", 8});
  start(1, {"AllReduce", 4});
  EXPECT_EQ(verdict().kind, Kind::mismatch);
  EXPECT_EQ(verdict().nodes.size(), 2U);
}

TEST_F(OneProcess, AnOldDisagreementStillHasBothValues) {
  open_ranks(3);
  for (size_t i = 0; i < 1000; ++i) {
    for (int rank = 0; rank < 3; ++rank)
      run(contexts_[rank], {"AllReduce", i == 5 && rank == 2 ? 4U : 8U});
  }
  EXPECT_EQ(verdict().kind, Kind::mismatch);
  EXPECT_EQ(verdict().scene->culprits.at(0).gpu, "2");
  EXPECT_EQ(verdict().scene->number, 6U);
  EXPECT_EQ(std::pair(verdict().scene->call.count, verdict().scene->expected->count),
            std::pair(4UL, 8UL));
}

TEST_F(OneProcess, AHangThatAllHaveEnteredIsUnknown) {
  open_ranks(3);
  for (int rank = 0; rank < 3; ++rank) start(rank, {"AllReduce"});
  EXPECT_EQ(verdict().kind, Kind::unknown);
}

TEST_F(OneProcess, AKernelThatAloneNeverEndsIsStuck) {
  open_ranks(3);
  start(1, {"AllReduce"});
  for (const int rank : {0, 2}) run(contexts_[rank], {"AllReduce"});
  EXPECT_EQ(verdict().kind, Kind::gpu_stuck);
  EXPECT_EQ(verdict().scene->culprits.at(0).rank, 1);
}

TEST_F(OneProcess, AReceiveThatWasStampedWithItsSendStillWaits) {
  open_ranks(2);
  run(contexts_[0], {"Send", 1, "ncclInt8", 1});
  run(contexts_[0], {"Recv", 1, "ncclInt8", 1});
  run(contexts_[1], {"Recv", 1, "ncclInt8", 0});
  EXPECT_NE(verdict().evidence.at(0).find("in receive 1"), std::string::npos);
}

TEST_F(OneProcess, ACallThatOnlyOneRankMakesBlamesNobody) {
  open_ranks(3);
  start(0, {"AllReduce"});
  EXPECT_EQ(verdict().kind, Kind::unknown);
}

TEST_F(OneProcess, RanksThatAwaitTheRootOfABroadcastAreIdle) {
  open_ranks(3);
  for (const int rank : {1, 2}) start(rank, {"Broadcast", 8, "ncclInt8", 0});
  EXPECT_EQ(verdict().kind, Kind::healthy);
}

TEST_F(OneProcess, ARankInsideACallIsNotLate) {
  open_ranks(3);
  nccl_.start(contexts_[2], {abi::event_group_call});
  EXPECT_EQ(verdict().kind, Kind::unknown);
  for (const int rank : {0, 1}) start(rank, {"AllReduce"});
  EXPECT_EQ(verdict().kind, Kind::unknown);
}

TEST_F(OneProcess, WithoutTimesAHostThatNeverBeganIsLateAndSilenceIsUnknown) {
  const Environment off{{"WEFT_KERNEL_TIMES", "0"}};
  open_ranks(3);
  for (const int rank : {0, 1}) start(rank, {"AllReduce"});
  EXPECT_EQ(verdict().kind, Kind::late);
  start(2, {"AllReduce"});
  EXPECT_EQ(verdict().kind, Kind::unknown);
}

// Rank 0 reads a result that the others do not wait for, and any rank's GPU may hold that up.
TEST_F(OneProcess, WithoutTimesAHostThatMayAwaitAGpuIsNotBlamed) {
  const Environment off{{"WEFT_KERNEL_TIMES", "0"}};
  open_ranks(3);
  for (const int rank : {0, 1, 2, 1, 2}) start(rank, {"AllReduce"});
  EXPECT_EQ(verdict().kind, Kind::unknown);
  EXPECT_TRUE(verdict().nodes.empty());
  EXPECT_EQ(verdict().evidence.back(), diagnosis::missing_times);
}

TEST_F(OneProcess, CommunicatorsWithOneIdAreNotCompared) {
  open_ranks(2);
  open(2, 2, 1);
  open(2, 2, 0);
  std::swap(contexts_[1], contexts_[2]);
  for (const int log : {0, 1}) run(contexts_[log], {"AllReduce", 8});
  for (const int log : {2, 3}) run(contexts_[log], {"AllReduce", 4});
  EXPECT_EQ(verdict().kind, Kind::unknown);

  for (const int log : {0, 1}) nccl_.finalize(std::exchange(contexts_[log], nullptr));
  EXPECT_EQ(verdict().kind, Kind::healthy);
  start(2, {"AllReduce", 1});
  start(3, {"AllReduce", 2});
  EXPECT_EQ(verdict().kind, Kind::mismatch);
}

TEST(Reports, OneThatIsCutShortIsKnown) {
  const std::string text = sized(report_text({.who = own_identity()}));
  EXPECT_FALSE(is_cut_short(text));
  for (size_t size = 4; size < text.size(); ++size) EXPECT_TRUE(is_cut_short(text.substr(0, size)));
}

TEST(Reports, ACheckGetsEachContactOnceAndFewExchanges) {
  Report report{.who = own_identity(),
                .devices = {DeviceReport{}},
                .communicators = {{.launched = 100}},
                .access = {"0"}};
  for (int peer = 0; peer < 100; ++peer) {
    report.devices[0].peers.push_back(
        {.paths = {{"rail"}}, .contact = {std::to_string(peer), {{"127.0.0.1", 1}}}});
    report.communicators[0].exchanges.push_back({peer, 1, 0});
  }
  const std::vector<Dump> answer =
      parse_answer(answer_text({{.now = report}, {.now = report}}, {8, false}));
  const std::vector<PeerReport>& peers = answer.at(0).now.devices.at(0).peers;
  ASSERT_EQ(peers.size(), 99U);
  EXPECT_EQ(peers[0].contact.password, "1");
  EXPECT_TRUE(peers[0].paths.empty());
  EXPECT_TRUE(answer.at(1).now.devices.at(0).peers.empty());
  const diagnosis::Member member{&answer[0].now.communicators.at(0)};
  EXPECT_TRUE(member.tells_of(7));
  EXPECT_FALSE(member.tells_of(8));
}

TEST_F(Profiled, AHostWithoutRank0WarnsOfALaggardInItsView) {
  const Environment settings{
      {"WEFT_KERNEL_TIMES", "0"}, {"WEFT_STALL_REPORT", "1s"}, {"WEFT_DUMP_DIR", "dumps"}};
  for (const int rank : {4, 5}) launch(open(2, 8, rank, getpid()), {"AllReduce"});
  launch(contexts_[0], {"AllReduce"});
  await("the warning", [&] { return !log_.warnings().empty(); });
  const std::string warning = log_.warnings().front();
  EXPECT_NE(warning.find("A long wait: "), warning.npos) << warning;
  EXPECT_NE(warning.find("\"tp\" for "), warning.npos) << warning;
}

TEST_P(EachTable, RecordsABroadcastOnce) {
  run(open(), {"Broadcast", 8, "ncclInt8", 2});
  ASSERT_EQ(own_record().collectives, 1U);
  EXPECT_EQ(own_record().operations.at(0).call.text(), "Broadcast of 8 bytes from rank 2");
}

TEST_F(OneProcess, ARankThatMayBeInABroadcastIsNotLate) {
  open_ranks(3);
  void* other = open(2, 2, 1, 1);
  for (const int rank : {0, 2}) start(rank, {"AllReduce"});
  EXPECT_EQ(verdict().kind, Kind::late);
  launch(other, {"Broadcast", 8, "ncclInt8", 0});
  EXPECT_EQ(verdict().kind, Kind::unknown);
  run(other, {"AllReduce"});
  EXPECT_EQ(verdict().kind, Kind::late);
}

std::atomic<bool> hangs = false;

// It blocks the dump's thread, as a file system would.
void hanging_logger(abi::LogLevel, unsigned long, const char*, int, const char*, ...) {
  char name[16] = {};
  pthread_getname_np(pthread_self(), name, sizeof name);
  if (name != std::string_view("weft-dump")) return;
  hangs = true;
  hangs.wait(true);
}

TEST(Dumps, OneThatHangsDoesNotHoldTheEndUp) {
  const Environment settings{{"WEFT_STALL_REPORT", "1s"}, {"WEFT_DUMP_DIR", "dumps"}};
  {
    NcclProfiler nccl(5, hanging_logger);
    void* context = nccl.init(getpid(), "", 1, 2, 0);
    std::vector<Task> group{{"AllReduce"}};
    nccl.call(context, group);
    await("the dump", [] { return hangs.load(); });
    nccl.finalize(context);
  }
  const size_t before = threads();
  hangs = false;
  hangs.notify_all();
  await("the thread to end", [&] { return threads() < before; });
}

TEST(Nccl227, IsToldOfTheProfilerUnlessTheUserHasOne) {
  const auto chosen_after_init = [](int release, const char* users) {
    nccl_release = release;
    const Environment chosen{{"NCCL_PROFILER_PLUGIN", users}};
    const Plugin plugin(10);
    return std::string(variable("NCCL_PROFILER_PLUGIN"));
  };
  prepare_environment();
  keep_libfabric_loaded();
  EXPECT_EQ(chosen_after_init(22605, ""), "");
  EXPECT_EQ(chosen_after_init(22703, "/"), "/");
  EXPECT_EQ(chosen_after_init(22703, ""), "libnccl-net-weft.so");
  EXPECT_EQ(resolve_path(chosen_after_init(22705, "")), resolve_path(plugin_file()));
}

}  // namespace
}  // namespace weft::test
