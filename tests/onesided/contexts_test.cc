// Contexts cost nothing. The ranks are threads, since so many processes would cost more than they.
#include <barrier>
#include <thread>

#include "onesided/segment.h"
#include "support/child.h"
#include "support/usage.h"

namespace weft::test {
namespace {

constexpr int ranks = 65;

struct Cost {
  long bytes = 0;  // of the heap
  long descriptors = 0;
};

// What the process holds once rank 0 has signalled every other on each of the contexts.
Cost cost_of(int contexts) {
  std::vector<NetHandle> handles(ranks);
  std::barrier everyone(ranks);
  Cost cost;
  const auto run = [&](int rank) {
    const RmaComm comm({.file = plugin_file(), .rank = rank, .queues = contexts}, [&](auto& own) {
      handles[rank] = own;
      everyone.arrive_and_wait();
      return handles;
    });
    alignas(8) uint64_t word = 0;
    const SegmentHandles signals = comm.register_segment(&word, sizeof word, abi::ptr_host);
    for (int context = 0; rank == 0 && context < contexts; ++context) {
      std::vector<void*> requests(ranks);
      for (int to = 0; to < ranks; ++to) {
        requests[to] = comm.put({}, {}, 0, {to, context}, {{signals.user}});
      }
      for (void* request : requests) await("a signal", [&] { return comm.test(request); });
    }
    everyone.arrive_and_wait();
    await("the signals", [&] { return std::atomic_ref(word) == static_cast<uint64_t>(contexts); });
    if (rank == 0) cost = {heap_bytes(), open_descriptors()};
    everyone.arrive_and_wait();
    comm.deregister(signals);
  };
  std::vector<std::jthread> threads(ranks);
  for (int rank = 0; rank < ranks; ++rank) threads[rank] = std::jthread(run, rank);
  threads.clear();
  return cost;
}

TEST(OneSidedContexts, Are129To64PeersNoDearerThanOne) {
  const Plugin network;
  const Cost one = cost_of(1);
  const Cost many = cost_of(129);
  EXPECT_LT((many.bytes - one.bytes) / ranks, static_cast<long>(64 * KiB));
  EXPECT_LE(many.descriptors, one.descriptors + 8);
}

}  // namespace
}  // namespace weft::test
