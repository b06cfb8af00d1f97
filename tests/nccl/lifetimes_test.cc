// The ways to make, use and end communicators. Each test ends all that it made, so NCCL unloads
// the plugin and loads it again for the next.
#include <atomic>
#include <deque>
#include <future>

#include "nccl/communicator.h"

namespace weft::test {
namespace {

using Lifetimes = GpuTest;

constexpr size_t count = 300'001;

// Runs `body(0)` to `body(threads - 1)` side by side.
template <class Body>
void in_threads(int threads, Body body) {
  std::vector<std::future<void>> running;
  running.reserve(threads);
  for (int thread = 0; thread < threads; ++thread) {
    running.push_back(std::async(std::launch::async, [&body, thread] {
      use_own_gpu();
      body(thread);
    }));
  }
  for (std::future<void>& thread : running) thread.get();
}

ncclComm_t split(const Communicator& parent, int colour, int key, ncclConfig_t* config = nullptr) {
  ncclComm_t child = nullptr;
  check(ncclCommSplit(parent.get(), colour, key, &child, config));
  return child;
}

void split_and_outlive_parent(bool share_resources) {
  ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
  config.splitShare = share_resources;
  Communicator parent(shared_id(), &config);
  parent.prove();
  // Halves, unless that would leave a rank alone. The ranks' order is reversed.
  Communicator child(split(parent, ranks() > 2 ? rank() % 2 : 0, -rank()));
  child.prove();
  parent.prove();
  parent.destroy();
  child.prove();
  child.destroy();
}

TEST_F(Lifetimes, DestroyEverythingAndStartAgain) {
  for (int life = 0; life < 2; ++life) {
    Communicator comm;
    comm.prove();
    comm.destroy();
  }
}

TEST_F(Lifetimes, ConfigAndFinalize) {
  ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
  config.netName = "Libfabric";
  config.minCTAs = config.maxCTAs = 3;
  Communicator comm(shared_id(), &config);
  comm.prove();
  comm.complete(ncclCommFinalize(comm.get()));
  comm.destroy();
}

TEST_F(Lifetimes, NonBlocking) {
  ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
  config.blocking = 0;
  Communicator comm(shared_id(), &config);
  comm.prove();
  comm.complete(ncclCommFinalize(comm.get()));
  comm.destroy();
}

TEST_F(Lifetimes, AllDevicesOfAProcess) {
  const int gpus = gpu_count();
  if (gpus < 2) GTEST_SKIP() << "needs several GPUs";
  if (rank() != 0) return;
  std::vector<ncclComm_t> made(gpus);
  check(ncclCommInitAll(made.data(), gpus, nullptr));
  std::deque<Array> arrays;
  std::deque<Communicator> comms;
  for (int gpu = 0; gpu < gpus; ++gpu) {
    check(cudaSetDevice(gpu));
    arrays.emplace_back(random_values(count, gpu));
    comms.emplace_back(made[gpu]);
  }
  check(ncclGroupStart());
  for (int gpu = 0; gpu < gpus; ++gpu) comms[gpu].sum(arrays[gpu], arrays[gpu], count);
  check(ncclGroupEnd());
  for (Communicator& comm : comms) comm.wait();
  for (const Array& array : arrays) array.expect(sum_over(gpus, count));
  for (Communicator& comm : comms) comm.destroy();
}

TEST_F(Lifetimes, OneThreadDrivesTwoCommunicators) {
  const Array first(random_values(count, rank()));
  const Array second(random_values(count, rank() + 10));
  Communicator one;
  Communicator other;
  one.group([&] {
    one.sum(first, first, count);
    other.sum(second, second, count);
  });
  other.wait();
  first.expect(sum_over(ranks(), count));
  second.expect(sum_over(ranks(), count, 10));
  one.destroy();
  other.prove();
  other.destroy();
}

TEST_F(Lifetimes, AThreadForEachCommunicator) {
  constexpr int threads = 3;
  std::vector<ncclUniqueId> ids;
  std::vector<Array> inputs;
  std::vector<Array> outputs;
  for (int thread = 0; thread < threads; ++thread) {
    ids.push_back(shared_id());
    inputs.emplace_back(random_values(count, rank() + 10 * thread));
    outputs.emplace_back(count);
  }
  std::vector<std::unique_ptr<Communicator>> comms(threads);
  in_threads(threads,
             [&](int thread) { comms[thread] = std::make_unique<Communicator>(ids[thread]); });
  // Connecting allocates, which may wait for another thread's kernel. So connect in turn.
  for (const auto& comm : comms) comm->prove(count);
  // Streams may share a hardware queue, so NCCL needs every rank to launch in the same order.
  std::atomic<int> turn = 0;
  in_threads(threads, [&](int thread) {
    await("the thread's turn", [&] { return turn == thread; });
    for (int i = 0; i < 5; ++i) comms[thread]->sum(inputs[thread], outputs[thread], count);
    ++turn;
    comms[thread]->wait();
  });
  for (int thread = 0; thread < threads; ++thread) {
    outputs[thread].expect(sum_over(ranks(), count, 10 * thread));
  }
  in_threads(threads, [&](int thread) { comms[thread]->destroy(); });
}

TEST_F(Lifetimes, Split) { split_and_outlive_parent(false); }
TEST_F(Lifetimes, SplitWithSharedResources) { split_and_outlive_parent(true); }

TEST_F(Lifetimes, FirstCollectiveInAGraphCapture) {
  Array data(count);
  Communicator comm;
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t instance = nullptr;
  check(cudaStreamBeginCapture(comm.stream(), cudaStreamCaptureModeGlobal));
  comm.sum(data, data, count);
  check(cudaStreamEndCapture(comm.stream(), &graph));
  check(cudaGraphInstantiateWithFlags(&instance, graph, 0));
  // NCCL will not end a communicator while a graph refers to it.
  std::shared_ptr<void> owner(instance, cudaGraphExecDestroy);
  check(cudaGraphDestroy(graph));
  for (int launch = 0; launch < 3; ++launch) {
    data.assign(random_values(count, rank() + launch));
    check(cudaGraphLaunch(instance, comm.stream()));
    comm.wait();
    data.expect(sum_over(ranks(), count, launch));
  }
  owner.reset();
  comm.destroy();
}

TEST_F(Lifetimes, EveryAlgorithmAndProtocol) {
  for (const char* algorithm : {"Ring", "Tree"}) {
    for (const char* protocol : {"Simple", "LL"}) {
      SCOPED_TRACE(format("{} with {}", algorithm, protocol));
      const Environment forced{{"NCCL_ALGO", algorithm}, {"NCCL_PROTO", protocol}};
      Communicator comm;
      for (const size_t elements : {size_t{1}, size_t{1021}, count}) comm.prove(elements);
      comm.destroy();
    }
  }
}

}  // namespace
}  // namespace weft::test
