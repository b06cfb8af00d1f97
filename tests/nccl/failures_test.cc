// A job that loses a rank must hear of it, get out, and be able to start again.
#include <spawn.h>
#include <sys/wait.h>

#include <csignal>
#include <cstdio>

#include "nccl/communicator.h"

namespace weft::test {
namespace {

using Failures = GpuTest;

constexpr size_t large_count = 4 << 20;
constexpr Seconds promised_notice{5};

// One more rank, outside MPI, which would end the whole job on its death.
class Victim {
 public:
  Victim(const ncclUniqueId& id, int members) {
    int ends[2];
    if (pipe(ends) != 0 || write(ends[1], &id, sizeof id) != sizeof id) throw Failure("no pipe");
    std::string words[] = {"env",
                           "NCCL_HOSTID=victim",
                           "NCCL_DEBUG=WARN",
                           "NCCL_DEBUG_FILE=/dev/null",
                           "tests/nccl/victim",
                           std::to_string(ends[0]),
                           std::to_string(members),
                           std::to_string(large_count)};
    std::vector<char*> arguments;
    for (std::string& word : words) arguments.push_back(word.data());
    arguments.push_back(nullptr);
    const int error = posix_spawnp(&pid_, "env", nullptr, nullptr, arguments.data(), environ);
    close(ends[0]);
    close(ends[1]);
    if (error != 0) throw Failure("cannot start the victim: " + errno_text(error));
  }

  Victim(const Victim&) = delete;
  ~Victim() {
    kill();
    waitpid(pid_, nullptr, 0);
  }

  void kill() const { ::kill(pid_, SIGKILL); }

 private:
  pid_t pid_ = 0;
};

void expect_remote_error(const Communicator& comm, Seconds limit) {
  const auto start = Clock::now();
  await(
      "an asynchronous error", [&] { return comm.state() != ncclSuccess; }, allowance(limit));
  EXPECT_EQ(comm.state(), ncclRemoteError);
  std::printf("# rank %d had the error after %.2f s\n", rank(), since(start).count());
}

void start_again() {
  Communicator comm;
  comm.prove();
  comm.destroy();
}

TEST_F(Failures, RankKilledInMidAllReduce) {
  const Environment ring{{"NCCL_ALGO", "Ring"}};
  const Array data(Values(large_count, 0));
  const ncclUniqueId id = shared_id();
  std::unique_ptr<Victim> victim;
  if (rank() == 0) victim = std::make_unique<Victim>(id, ranks() + 1);
  ncclComm_t joined = nullptr;
  check(ncclCommInitRank(&joined, ranks() + 1, id, rank()));
  Communicator comm(joined);

  comm.sum(data, data, large_count);
  comm.wait();
  // The victim leaves out the last. There are no more, since each kernel is slow to see an abort.
  for (int i = 0; i < 3; ++i) comm.sum(data, data, large_count);
  barrier();
  ASSERT_EQ(cudaStreamQuery(comm.stream()), cudaErrorNotReady);
  barrier();
  if (victim) victim->kill();

  // Rank 0 receives from the victim. Each of the others may hear only when its neighbour aborts.
  expect_remote_error(comm, promised_notice * (rank() + 1));
  const auto start = Clock::now();
  comm.abort();
  std::printf("# rank %d aborted in %.2f s\n", rank(), since(start).count());
  start_again();
}

TEST_F(Failures, AbortWhileWaitingForALivePeer) {
  const Array data(Values(large_count, 0));
  Communicator bystander;
  Communicator comm;
  bystander.prove();
  comm.prove();
  if (sender()) {
    comm.sum(data, data, large_count);  // which the odd ranks never join
    sleep_for(Seconds(0.1));
    EXPECT_EQ(cudaStreamQuery(comm.stream()), cudaErrorNotReady);
    comm.abort();
  }
  barrier();
  if (!sender()) comm.abort();
  bystander.prove();
  bystander.destroy();
}

}  // namespace
}  // namespace weft::test
