// The CollNet tables, between real processes.
#include <sys/wait.h>

#include <csignal>
#include <thread>

#include "collective/driver.h"
#include "fault/seeded.h"
#include "shim/shim.h"

namespace weft::test {
namespace {

using abi::DataType;

class CollNet : public UnderCollNet {
 protected:
  // The hosts are the job's ranks.
  static void prove(const Communicator& communicator, size_t host, size_t hosts,
                    Reduction reduction, size_t count, uint64_t seed = 1) {
    std::vector<std::byte> data = random_values(reduction.type, count, seed + host);
    communicator.all_reduce(reduction, data.data(), count);
    ASSERT_TRUE(data == expected_result(reduction, count, seed, hosts)) << reduction.text();
  }

  static bool has_warned(const LogCapture& log, std::initializer_list<std::string> words) {
    return std::ranges::any_of(log.warnings(), [&](const std::string& line) {
      return std::ranges::all_of(words, [&](auto& word) { return line.find(word) != line.npos; });
    });
  }
};

TEST_F(CollNet, ReducesEachTypeAndOperatorAndDeclinesFp8) {
  const Job job = Job::of_hosts(3);
  job.start([&](size_t rank) {
    const LogCapture log;
    for (const int version : {11, 12}) {
      const Communicator communicator(job, rank, {.version = version});
      for (const Reduction reduction : all_reductions()) {
        ASSERT_TRUE(communicator.supports(reduction));
        prove(communicator, rank, 3, reduction, version == 11 ? 1 : 4099);
        EXPECT_FALSE(communicator.supports({DataType::float8_e4m3, reduction.op}));
        EXPECT_FALSE(communicator.supports({DataType::float8_e5m2, reduction.op}));
      }
    }
    EXPECT_TRUE(log.warnings().empty());
  });
}

// NCCL has up to 8 steps open for each of 8 groups of channels, and tests the oldest of each group.
TEST_F(CollNet, TakesAllThatNcclMayHaveOpenAndLargeOperations) {
  const Job job = Job::of_hosts(2);
  job.start([&](size_t rank) {
    const Communicator communicator(job, rank);
    constexpr size_t steps = 64;
    constexpr size_t count = 8192;
    const std::vector<std::byte> input = random_values(DataType::uint32, steps * count, rank);
    std::vector<std::byte> output(input.size());
    std::vector<void*> requests;
    for (size_t at = 0; at < input.size(); at += input.size() / steps) {
      requests.push_back(communicator.start(sum_of_uint32, &input[at], &output[at], count));
    }
    for (size_t i = 0; i < steps; ++i) communicator.wait(requests[i % 8 * 8 + i / 8]);
    EXPECT_TRUE(output == expected_result(sum_of_uint32, steps * count, 0, 2));
    prove(communicator, rank, 2, {DataType::float64, abi::Operator::sum}, 300'001);
    prove(communicator, rank, 2, sum_of_uint32, 0);
  });
}

TEST_F(CollNet, ListsTheNetworksDevices) {
  const Job job = Job::of_hosts(1);
  const Communicator communicator(job, 0);
  const Library library;
  const auto& net = *library.table<abi::Net<12>>("Net", 12);
  int count = 0;
  require(communicator.table().devices(&count), "devices");
  ASSERT_GT(count, 0);
  abi::Properties<12> ours{};
  abi::Properties<12> theirs{};
  require(communicator.table().getProperties(count - 1, &ours), "getProperties");
  require(net.getProperties(count - 1, &theirs), "getProperties");
  EXPECT_STREQ(ours.name, theirs.name);
  EXPECT_EQ(std::tie(ours.guid, ours.speed, ours.latency),
            std::tie(theirs.guid, theirs.speed, theirs.latency));
  EXPECT_EQ(ours.ptrSupport, abi::ptr_host);
  EXPECT_GE(ours.maxCollBytes, 2 * MiB);
}

// All that the first host sends is held, so it can have no answer to anything.
TEST_F(CollNet, TakesOneTrip) {
  NEEDS_WIRE();
  Wire wire(4, {.megabits = 1000, .round_trip = 2ms});
  const Job job = Job::of_hosts(4);
  job.start(
      [&](size_t rank) {
        const Communicator communicator(job, rank);
        for (const size_t bytes : {512UL, 16 * KiB, 32 * KiB, 64 * KiB}) {
          for (int i = 0; i < 8; ++i) prove(communicator, rank, 4, sum_of_uint32, 16 * KiB);
          job.meet(rank);
          if (rank == 0) sleep_for(Seconds(0.1)), wire.hold(0);
          job.meet(rank);
          prove(communicator, rank, 4, sum_of_uint32, bytes / 4);
          if (rank == 0) wire.release(0);
        }
      },
      &wire);
}

TEST_F(CollNet, GivesBothCountsWhereRanksDisagreeAndWritesNothing) {
  const Job job = Job::of_hosts(2);
  job.start([&](size_t rank) {
    const LogCapture log;
    const Communicator communicator(job, rank);
    const size_t count = rank == 0 ? 8192 : 40'000;
    const std::vector<uint32_t> input(count, 1);
    std::vector<uint32_t> output(40'000, 7);
    EXPECT_EQ(
        status_of([&] {
          communicator.wait(communicator.start(sum_of_uint32, input.data(), output.data(), count));
        }),
        Status::invalid_usage);
    EXPECT_TRUE(has_warned(log, {"8192 elements", "40000 elements", "rank 0", "rank 1"}));
    EXPECT_EQ(std::ranges::count(output, 7), 40'000);
    EXPECT_EQ(status_of([&] { communicator.all_reduce(sum_of_uint32, output.data(), 1); }),
              Status::invalid_usage);
  });
}

TEST_F(CollNet, RefusesBadCallsAndGoesOn) {
  const Job job = Job::of_hosts(2);
  job.start([&](size_t rank) {
    const Communicator communicator(job, rank);
    const auto& table = communicator.table();
    uint32_t word = 0;
    void* out = nullptr;
    const auto refuses = [&](const char* cause, const std::function<void()>& call) {
      const LogCapture log;
      EXPECT_EQ(status_of(call), Status::invalid_argument) << cause;
      EXPECT_TRUE(warned_once(log, {cause}));
    };
    const Reduction average{DataType::int32, static_cast<abi::Operator>(4)};
    refuses("operator 4", [&] { communicator.start(average, &word, &word, 1); });
    refuses("type 10", [&] { communicator.start({DataType::float8_e4m3}, &word, &word, 1); });
    refuses("2 GiB", [&] { communicator.start(sum_of_uint32, &word, &word, SIZE_MAX / 2); });
    refuses("NULL", [&] { communicator.start(sum_of_uint32, &word, nullptr, 1); });
    refuses("only host memory", [&] {
      require(table.regMr(communicator.group(), &word, 4, abi::ptr_cuda, &out), "regMr");
    });
    refuses("outside", [&] { require(table.connect(&out, 2, 2, nullptr, &out), "connect"); });
    refuses("not open", [&] { require(table.connect(&out, 1, 0, nullptr, &out), "connect"); });
    void* const request = communicator.start(sum_of_uint32, &word, &word, 1);
    communicator.wait(request);
    refuses("already", [&] { communicator.test(request); });
    prove(communicator, rank, 2, sum_of_uint32, 100);
  });
}

// With 9 hosts, half of the others have no connection with the one that dies.
TEST_F(CollNet, NamesAHostThatDiesOnAllOthers) {
  const Job job = Job::of_hosts(9);
  constexpr size_t victim = 4;
  std::list<Child> children = job.start([&](size_t rank) {
    const LogCapture log;
    const Communicator communicator(job, rank);
    prove(communicator, rank, 9, sum_of_uint32, 100);
    const pid_t pid = job.gather(rank, getpid())[victim];
    std::vector<uint32_t> data(20'000);
    const Status status = status_of([&] {
      for (int i = 0; i < 100; ++i) {
        void* const request =
            communicator.start(sum_of_uint32, data.data(), data.data(), data.size());
        if (rank == victim && i == 3) raise(SIGKILL);
        communicator.wait(request);
      }
    });
    EXPECT_EQ(status, Status::remote_error);
    EXPECT_TRUE(has_warned(log, {format("(pid {}), rank {}", pid, victim)}));
  });
  Child& dying = *std::next(children.begin(), victim);
  siginfo_t end{};
  waitid(P_PID, dying.pid(), &end, WEXITED | WNOWAIT);
  dying.kill();
}

TEST_F(CollNet, ClosesWithAnOperationOpen) {
  const Job job = Job::of_hosts(2);
  job.start([&](size_t rank) {
    std::optional<Communicator> communicator(std::in_place, job, rank);
    std::vector<uint32_t> data(MiB);
    void* const request =
        rank == 0 ? communicator->start(sum_of_uint32, data.data(), data.data(), MiB) : nullptr;
    if (rank == 0) {
      EXPECT_FALSE(communicator->test(request));
      communicator.reset();
    }
    job.meet(rank);
    if (rank == 0) return;
    EXPECT_EQ(status_of([&] { communicator->all_reduce(sum_of_uint32, data.data(), MiB); }),
              Status::remote_error);
  });
}

TEST_F(CollNet, AGroupOutlivesItsContext) {
  const Job job = Job::of_hosts(2);
  job.start([&](size_t rank) {
    const Communicator split(job, rank, {.id = 1});
    Communicator parent(job, rank);
    parent.close_context();
    prove(parent, rank, 2, sum_of_uint32, 100);
  });
}

// NCCL would hang if `connect` failed on some hosts only.
TEST_F(CollNet, IsDeclinedOnAllRanksIfOneHostCannotJoin) {
  const Environment settings{{"WEFT_PEER_TIMEOUT", "1"}};
  const Job job({0, 0, 1, 1});
  job.start([&](size_t rank) {
    const LogCapture log;
    const auto damage = [&](std::vector<NetHandle>& handles) {
      if (rank == 3) handles[0][0] ^= std::byte{1};
    };
    const Communicator communicator(job, rank, {.before_connect = damage});
    EXPECT_FALSE(communicator.supports(sum_of_uint32));
    EXPECT_EQ(has_warned(log, {"goes on without CollNet"}), job.is_head(rank));
    const Costs costs(2, 16 * KiB, false);
    EXPECT_EQ(communicator.tuned(costs, 16 * KiB), costs);
  });
}

// Each host is a thread with a device of its own, and so with its own sockets to each of its peers.
TEST_F(CollNet, GivesManyHostsTheSameBitsUnderSeededFaults) {
  if (!shim::loaded()) GTEST_SKIP() << "needs libweft-shim.so in LD_PRELOAD";
  const size_t hosts = from_environment("TEST_HOSTS", 64);
  Seeded dice(from_environment("TEST_SEED", 1));
  const Environment settings{{"WEFT_SHARDS", std::to_string(hosts)},
                             {"WEFT_PATH_CLASS", "1ms"},
                             {"SHIM_SEED", std::to_string(dice.seed)}};
  const Job job = Job::of_hosts(hosts);
  std::vector<std::optional<Communicator>> all(hosts);
  {
    std::vector<std::jthread> threads;
    threads.reserve(hosts);
    for (size_t host = 0; host < hosts; ++host) {
      threads.emplace_back([&, host] { EXPECT_NO_THROW(all[host].emplace(job, host)); });
    }
  }
  ASSERT_TRUE(!HasFailure() && all[0]->supports(sum_of_uint32));

  for (const char* fault : {"SHIM_EAGAIN", "SHIM_DELAY", "SHIM_TWICE"}) shim::set(fault, "0.02");
  shim::set("SHIM_ERROR", "0.002");
  shim::set("SHIM_REORDER", "1");
  for (uint64_t seed = 0; seed < 6000; seed += 1000) {
    const Reduction reduction{
        dice.one_of({DataType::bfloat16, DataType::float16, DataType::float32, DataType::float64}),
        abi::Operator::sum};
    const size_t count = seed == 3000 ? 9001 : dice.one_of({1, 100, 1001});
    std::vector<std::vector<std::byte>> data;
    std::map<size_t, void*> open;
    for (size_t host = 0; host < hosts; ++host) {
      std::byte* const bytes =
          data.emplace_back(random_values(reduction.type, count, seed + host)).data();
      open[host] = all[host]->start(reduction, bytes, bytes, count);
    }
    await("all hosts", [&] {
      std::erase_if(open, [&](const auto& each) { return all[each.first]->test(each.second); });
      return open.empty();
    });
    ASSERT_EQ(std::ranges::count(data, expected_result(reduction, count, seed, hosts)), hosts);
  }
  std::puts(format("# {} hosts, {} faults", hosts, shim::count("faults")).c_str());
  EXPECT_GT(shim::count("faults"), 0);
  shim::set("SHIM_ERROR", "");
}

// It only prints. The path is long, so that the figures count trips and not the machine's load.
TEST_F(CollNet, MeasuresItsTrips) {
  NEEDS_WIRE();
  constexpr auto round_trip = 20ms;
  for (const size_t hosts : {2, 4, 9}) {
    const Wire wire(hosts, {.round_trip = round_trip});
    const Job job = Job::of_hosts(hosts);
    job.start(
        [&](size_t rank) {
          const Communicator communicator(job, rank);
          std::vector<uint32_t> data(8192);
          std::vector<Seconds> times;
          for (int batch = 0; batch < 5; ++batch) {
            const auto began = Clock::now();
            for (int i = 0; i < 10; ++i)
              communicator.all_reduce(sum_of_uint32, data.data(), data.size());
            times.push_back(since(began) / 10);
          }
          std::ranges::sort(times);
          const Seconds joining = std::ranges::max(job.gather(rank, communicator.connect_time()));
          if (rank != 0) return;
          std::puts(format("# {} hosts: {:.2f} round trips for 32 KiB, and {:.1f} to join", hosts,
                           times[2] / round_trip, joining / round_trip)
                        .c_str());
          std::fflush(stdout);
        },
        &wire);
  }
}

}  // namespace
}  // namespace weft::test
