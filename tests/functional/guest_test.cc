// The library as a guest in a process: loading and unloading, and what it costs.
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <deque>
#include <fstream>
#include <future>

#include "support/child.h"
#include "support/usage.h"

namespace {
std::atomic<long> allocations;
}

// These serve the plugin too. tests/functional/structure shows that it never calls malloc.
void* operator new(size_t size) {
  ++allocations;
  void* memory = std::malloc(size);
  return memory != nullptr ? memory : throw std::bad_alloc();
}

void* operator new(size_t size, std::align_val_t alignment) {
  ++allocations;
  void* memory = nullptr;
  const size_t boundary = std::max(static_cast<size_t>(alignment), sizeof memory);
  return posix_memalign(&memory, boundary, size) == 0 ? memory : throw std::bad_alloc();
}

void* operator new(size_t size, const std::nothrow_t&) noexcept { return std::malloc(size); }
[[gnu::noinline]] void operator delete(void* memory) noexcept { std::free(memory); }
[[gnu::noinline]] void operator delete(void* memory, size_t) noexcept { std::free(memory); }
void operator delete(void* memory, std::align_val_t) noexcept { std::free(memory); }
void operator delete(void* memory, size_t, std::align_val_t) noexcept { std::free(memory); }

namespace weft::test {
namespace {

TEST(Loading, DlcloseReallyUnloadsEveryTable) {
  keep_libfabric_loaded();
  for (int version = abi::oldest_net; version <= abi::newest_net; ++version) {
    {
      const Plugin plugin(version);
      carry(Duplex(plugin));
      EXPECT_TRUE(is_mapped(plugin_file()));
    }
    EXPECT_FALSE(is_mapped(plugin_file())) << "after v" << version;
  }
}

TEST(Loading, ALaterLifeFindsTheLibfabricOfTheFirst) {
  for (int life = 0; life < 3; ++life) {
    const Plugin plugin;
    carry(Duplex(plugin), Plan::sample(life));
  }
}

TEST(Loading, InitMayFollowTheLastFinalize) {
  const NetTable resident(plugin_file());
  for (int life = 0; life < 3; ++life) {
    const Plugin plugin;
    carry(Duplex(plugin), Plan::sample(life));
  }
}

TEST(Loading, CommunicatorsComeAndGoOnManyThreads) {
  const NetTable resident(plugin_file());
  std::mutex nccl;  // NCCL serialises init and finalize, and nothing else
  const auto live = [&] {
    for (int life = 0; life < 5; ++life) {
      std::unique_lock lock(nccl);
      const Plugin plugin;
      lock.unlock();
      EXPECT_NO_THROW(carry(Duplex(plugin), Plan::sample(life)));
      lock.lock();
    }
  };
  std::array<std::future<void>, 3> threads;
  for (auto& thread : threads) thread = std::async(std::launch::async, live);
  for (auto& thread : threads) thread.get();
}

TEST(Loading, TwoPrivateCopiesTalkToEachOther) {
  const std::string copy = format("{}/copy-{}.so", testing::TempDir(), getpid());
  std::ofstream(copy) << std::ifstream(plugin_file()).rdbuf();
  const Plugin first;
  {
    const Plugin second(NetTable::newest, copy);
    unlink(copy.c_str());
    const Listener listener(second);
    const Comm out = connect(first, listener.handle());
    const Comm in = listener.accept();
    Flow sending(out, Plan::sample());
    Flow receiving(in, Plan::sample());
    finish(std::array{&sending, &receiving});
  }
  carry(Duplex(first));
}

TEST(Guest, InstallsNoSignalHandler) {
  const auto handlers = [] {
    std::vector<void (*)(int)> all;
    for (int number = 1; number < 32; ++number) {
      struct sigaction action {};
      sigaction(number, nullptr, &action);
      all.push_back(action.sa_handler);
    }
    return all;
  };
  const auto before = handlers();
  {
    const Plugin plugin;
    carry(Duplex(plugin));
    EXPECT_EQ(handlers(), before);
  }
  EXPECT_EQ(handlers(), before);
}

class Cost : public testing::TestWithParam<std::tuple<std::string, int>> {
  const Environment settings_{{"WEFT_CARRIER", std::get<0>(GetParam())},
                              {"WEFT_LANES", std::to_string(std::get<1>(GetParam()))}};
};

TEST_P(Cost, SteadyTrafficAllocatesNothing) {
  const Plugin plugin;
  const Duplex duplex(plugin);
  const Plan plan = Plan::random(1, 100, 512 * KiB).repeated(Flow::endless);
  Flow out(duplex.out, plan);
  Flow in(duplex.in, plan);
  const auto allocations_in = [&](size_t groups) {
    const long before = allocations;
    out.set_length(out.finished_groups() + groups);
    in.set_length(in.finished_groups() + groups);
    finish(std::array{&out, &in});
    return allocations - before;
  };
  // Pools grow to the deepest queue so far, which depends on timing; then it must stop.
  int rounds = 1;
  while (allocations_in(500) != 0) ASSERT_LT(++rounds, 8);
}

TEST_P(Cost, AnIdleProcessSleeps) {
  const Plugin plugin;
  const Duplex duplex(plugin);
  carry(duplex, Plan::of({8, 4 * MiB}));
  sleep_for(Seconds(0.2));
  const Seconds before = processor_time();
  sleep_for(Seconds(1));
  // The bound tells sleeping from spinning.
  EXPECT_LT((processor_time() - before).count(), allowance(Seconds(0.03)).count());
}

INSTANTIATE_TEST_SUITE_P(
    , Cost, testing::Combine(testing::Values("write", "tagged"), testing::Values(0, 2)),
    [](const auto& run) {
      return format("{}_{}_lanes", std::get<0>(run.param), std::get<1>(run.param));
    });

void connect_many(Channel& peer) {
  constexpr long count = 2048;
  const Plugin plugin;
  std::deque<Duplex> pairs;
  carry(pairs.emplace_back(peer, plugin));
  peer.meet();
  const long descriptors = open_descriptors();
  const long heap = heap_bytes();
  while (pairs.size() <= count) pairs.emplace_back(peer, plugin);
  for (const Duplex& pair : pairs) carry(pair, Plan::of({8}));
  // At any time each end may dial one more sideband socket, which is the peer's cost and no pair's.
  EXPECT_LE(open_descriptors(), descriptors + 2);
  EXPECT_LE((heap_bytes() - heap) / count, static_cast<long>(11 * KiB));
  std::puts(format("# {} bytes of heap to a pair", (heap_bytes() - heap) / count).c_str());
}

TEST(Scale, APairOfConnectionsCostsNoDescriptorAndLittleMemory) {
  const Environment settings{{"WEFT_LANES", "0"}};
  Child peer(connect_many);
  connect_many(peer);
}

}  // namespace
}  // namespace weft::test
