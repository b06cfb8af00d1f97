// Running out of things, and not leaking them.
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <sys/resource.h>
#include <unistd.h>

#include <deque>

#include "fault/fault.h"
#include "shim/shim.h"
#include "support/usage.h"

namespace weft::test {
namespace {

// Lets the process open only `spare` more descriptors.
class DescriptorLimit {
 public:
  explicit DescriptorLimit(int spare) {
    getrlimit(RLIMIT_NOFILE, &before_);
    rlimit lower = before_;
    for (lower.rlim_cur = 0; spare > 0 || fcntl(lower.rlim_cur, F_GETFD) >= 0; ++lower.rlim_cur) {
      spare -= fcntl(lower.rlim_cur, F_GETFD) < 0;
    }
    setrlimit(RLIMIT_NOFILE, &lower);
  }
  ~DescriptorLimit() { setrlimit(RLIMIT_NOFILE, &before_); }

 private:
  rlimit before_{};
};

// Receives a sample on a new connection each time it is asked, whatever becomes of it.
void serve(Channel& parent) {
  const Plugin plugin;
  while (parent.hear<bool>()) {
    const Listener listener(plugin);
    parent.tell(listener.handle());
    if (parent.hear<bool>()) status_of([&] { carry(listener.accept()); });
  }
}

void use_server(Channel& server, const Plugin& plugin) {
  const auto handle = (server.tell(true), server.hear<NetHandle>());
  Comm comm;
  const Status status = status_of([&] { comm = connect(plugin, handle); });
  server.tell(status == Status::success);
  require(status, "connect");
  carry(comm);
}

// With one more descriptor each time, every place that opens one gets its turn to fail.
TEST(RunningOut, OfDescriptors) {
  const Environment settings{{"WEFT_STALL_REPORT", setting_of(allowance(Seconds(0.5)))},
                             {"WEFT_PEER_TIMEOUT", setting_of(allowance(Seconds(1.5)))}};
  Child server(serve);
  keep_libfabric_loaded();
  Status status = Status::internal_error;
  for (int spare = 0; status != Status::success; ++spare) {
    SCOPED_TRACE(format("{} to spare", spare));
    ASSERT_LT(spare, 100);
    const Plugin plugin;
    const LogCapture log;
    {
      const DescriptorLimit limit(spare);
      status = status_of([&] { use_server(server, plugin); });
    }
    EXPECT_TRUE(spare > 0 || status != Status::success);
    EXPECT_TRUE(status == Status::success || !log.warnings("ulimit -n").empty());
    use_server(server, plugin);
  }
  server.tell(false);
}

TEST(RunningOut, OfLockedMemory) {
  if (!shim::loaded()) GTEST_SKIP() << "needs libweft-shim.so in LD_PRELOAD";
  const Plugin plugin;
  const Duplex duplex(plugin);
  carry(duplex);
  const LogCapture log;
  shim::set("SHIM_FAIL", format("mr_reg:1:{}", ENOMEM).c_str());
  EXPECT_EQ(status_of([&] { const Buffer buffer(duplex.in, MiB); }), Status::system_error);
  EXPECT_TRUE(warned_once(log, {"ulimit -l"}));
  carry(duplex);
}

// The limit on processes does not bind root, but a stack that cannot be had fails the same way.
TEST(RunningOut, OfThreads) {
  const NetTable resident(plugin_file());
  const auto work = [] {
    const Plugin plugin;
    carry(Duplex(plugin));
  };
  pthread_attr_t usual;
  pthread_attr_t impossible;
  pthread_getattr_default_np(&usual);
  pthread_attr_init(&impossible);
  pthread_attr_setstacksize(&impossible, size_t{1} << 60);

  const LogCapture log;
  pthread_setattr_default_np(&impossible);
  EXPECT_EQ(status_of(work), Status::system_error);
  EXPECT_FALSE(log.warnings("ulimit -u").empty());
  pthread_setattr_default_np(&usual);
  work();
}

// The idle receives are more than cxi's profile holds, and wait for the one that comes after
// them.
TEST(RunningOut, OfRoomForReceivesHoldsUpNoOtherConnection) {
  Group group;
  for (int tag = 0; tag < 8; ++tag) group.push_back({20 * KiB, 20 * KiB, tag});
  const Plan plan = Plan{{group}}.repeated(abi::max_requests);
  const Plugin plugin;
  std::deque<Duplex> idle;
  std::deque<Flow> flows;
  for (size_t parts = 0; parts < 2048; parts += group.size() * plan.length) {
    Flow& flow = flows.emplace_back(idle.emplace_back(plugin).in, plan, 6 * MiB);
    await("the receives", [&] { return flow.post(), flow.open_requests() == plan.length; });
  }
  carry(Duplex(plugin), Plan::of({bulk}));

  for (const Duplex& duplex : idle) flows.emplace_back(duplex.out, plan, MiB);
  std::vector<Flow*> all;
  all.reserve(flows.size());
  for (Flow& flow : flows) all.push_back(&flow);
  finish(all);
}

struct Holdings {
  long descriptors = open_descriptors();
  long threads = running_threads();
  long regions = shim::loaded() ? shim::count("regions") : 0;
  long endpoints = shim::loaded() ? shim::count("endpoints") : 0;
  long heap = heap_bytes();
  long resident = resident_bytes();
};

// Runs `cycle` a tenth as often to warm up. A leak of `slack` bytes a cycle would show.
void expect_flat(long cycles, long slack, const std::function<void()>& cycle) {
  for (long i = 0; i < cycles / 10; ++i) cycle();
  const Holdings before;
  for (long i = 0; i < cycles; ++i) cycle();
  // Closing finishes in the background.
  Holdings after;
  const auto start = Clock::now();
  const auto settled = [&] {
    return after.descriptors <= before.descriptors && after.threads <= before.threads &&
           after.regions <= before.regions && after.endpoints <= before.endpoints &&
           after.heap - before.heap < cycles * slack;
  };
  for (; !settled() && since(start) < patience() / 4; after = {}) sleep_for(Seconds(0.05));
  EXPECT_TRUE(settled());
  std::puts(
      format("# after {} cycles: {:+} descriptors, {:+} threads, {:+} regions, {:+} endpoints, "
             "{:+} bytes of heap, {:+} resident",
             cycles, after.descriptors - before.descriptors, after.threads - before.threads,
             after.regions - before.regions, after.endpoints - before.endpoints,
             after.heap - before.heap, after.resident - before.resident)
          .c_str());
}

TEST(StayingFlat, OverConnections) {
  const auto cycles = [](Channel& peer) {
    const Plugin plugin;
    const Duplex lasting(peer, plugin);
    carry(lasting);
    expect_flat(from_environment("TEST_CYCLES", 1000), 32, [&] {
      carry(Duplex(peer, plugin), Plan::of({8, 20 * KiB}));
    });
    peer.meet();
  };
  Child peer(cycles);
  cycles(peer);
}

// The peer stays, and must forget each of our lives.
TEST(StayingFlat, OverUnloads) {
  const long unloads = from_environment("TEST_CYCLES", 1000) / 100;
  keep_libfabric_loaded();
  // libfabric 1.17 leaks an fi_info for each TCP endpoint and connection.
  const auto version = reinterpret_cast<uint32_t (*)()>(
      dlsym(dlopen("libfabric.so.1", RTLD_NOW | RTLD_NOLOAD), "fi_version"));
  const long providers_own = version() < 2 << 16 ? 16 * KiB : 0;
  // The provider fills a pool for each worker at its first chunk, and a short life may use none.
  const Plan for_every_worker = Plan::of({bulk}).repeated(64);
  Child peer([&](Channel& parent) {
    const Plugin plugin;
    carry(Duplex(parent, plugin), for_every_worker);
    expect_flat(unloads, 4 * KiB + providers_own, [&] { carry(Duplex(parent, plugin)); });
  });
#ifdef __SANITIZE_THREAD__
  const long slack = KiB;  // the heap grows by 256 bytes a load in this build alone
#else
  const long slack = 256;
#endif
  carry(Duplex(peer, Plugin(10)), for_every_worker);  // that table also starts OpenSSL for good
  int life = 0;
  expect_flat(unloads, slack + providers_own, [&] {
    const Plugin plugin(++life % 2 == 0 ? 10 : 12);
    carry(Duplex(peer, plugin));
  });
  EXPECT_FALSE(is_mapped(plugin_file()));
}

}  // namespace
}  // namespace weft::test
