// What each release of NCCL expects of the one-sided tables before any data moves.
#include <dlfcn.h>

#include <cstring>

#include "host/environment.h"
#include "onesided/segment.h"
#include "support/child.h"
#include "support/usage.h"

namespace weft::test {
namespace {

class OneSidedTables : public testing::Test {
 protected:
  void TearDown() override { dlclose(library_); }

  template <int V>
  const abi::Rma<V>& table() const {
    const void* found = find_rma_table(library_, V);
    if (found == nullptr) throw Failure(format("there is no one-sided table v{}", V));
    return *static_cast<const abi::Rma<V>*>(found);
  }

  template <int V = abi::oldest_rma, class Body>
  void for_every_table(Body body) const {
    {
      SCOPED_TRACE(V);
      body(table<V>());
    }
    if constexpr (V < abi::newest_rma) for_every_table<V + 1>(body);
  }

  // What `init` gives, for a context that ends at once.
  template <int V>
  Status try_init() const {
    void* context = nullptr;
    const Status status = table<V>().init(&context, 1, LogCapture::logger);
    table<V>().finalize(context);
    return status;
  }

  void* const library_ = dlopen(plugin_file().c_str(), RTLD_NOW);
};

// NCCL 2.30.3 and 2.30.4 look for this symbol, and later releases fall back to it.
TEST_F(OneSidedTables, Version13HasBothNames) {
  const void* other = dlsym(library_, "ncclRmaPlugin_v13");
  ASSERT_NE(other, nullptr);
  EXPECT_EQ(std::memcmp(other, &table<13>(), sizeof(abi::Rma<13>)), 0);
}

// Those releases would call it with a pointer that is not the plugin's.
TEST_F(OneSidedTables, OnlyVersion13LacksQueryLastError) {
  for_every_table(
      []<int V>(const abi::Rma<V>& table) { EXPECT_EQ(table.queryLastError == nullptr, V == 13); });
}

TEST_F(OneSidedTables, StartNothingUnlessWeftIsTheNetwork) {
  const auto expect_refusal = [&](const auto& table) {
    const LogCapture log;
    const long threads = running_threads();
    void* context = nullptr;
    EXPECT_EQ(table.init(&context, 1, LogCapture::logger), Status::invalid_usage);
    EXPECT_EQ(table.finalize(context), Status::success);
    EXPECT_LE(running_threads(), threads);
    EXPECT_EQ(log.lines().size(), 1U);
    EXPECT_TRUE(log.warnings().empty());
  };
  for_every_table(expect_refusal);

  // A one-sided context outlives the network's, and does not stand in for it.
  std::optional<Plugin> network(std::in_place);
  void* context = nullptr;
  ASSERT_EQ(table<14>().init(&context, 1, LogCapture::logger), Status::success);
  network.reset();
  for_every_table(expect_refusal);
  EXPECT_EQ(table<14>().finalize(context), Status::success);
}

TEST_F(OneSidedTables, ListTheNetworksNicsWithQueuesAsDeepAsInfiniBands) {
  const Plugin network;
  const int nics = network.devices();
  ASSERT_GE(network.fuse(2), nics);
  for_every_table([&]<int V>(const abi::Rma<V>& table) {
    void* context = nullptr;
    ASSERT_EQ(table.init(&context, 1, LogCapture::logger), Status::success);
    int devices = 0;
    EXPECT_EQ(table.devices(&devices), Status::success);
    EXPECT_EQ(devices, nics);
    abi::Properties<abi::Rma<V>::net_version> properties{};
    ASSERT_EQ(table.getProperties(1, &properties), Status::success);
    EXPECT_EQ(properties.name, network.properties(1).name);
    EXPECT_EQ(properties.netDeviceType, abi::gin_proxy);
    EXPECT_EQ(abi::max_requests * properties.maxRecvs, 256);
    EXPECT_EQ(table.finalize(context), Status::success);
    // NCCL up to 2.29.7 also finalizes for communicators that had no `init`.
    EXPECT_EQ(table.finalize(nullptr), Status::success);
  });
}

// Signals keep their order only within a group, and NCCL would deal its contexts out among several.
TEST_F(OneSidedTables, AskForOneGroupUnlessTheUserHasChosen) {
  const Plugin network;
  for (const auto& [before, after] : {std::pair("", "1"), std::pair("2", "2")}) {
    const Environment settings{{"NCCL_GIN_NCONNECTIONS", before}};
    void* context = nullptr;
    ASSERT_EQ(table<13>().init(&context, 1, LogCapture::logger), Status::success);
    EXPECT_STREQ(std::getenv("NCCL_GIN_NCONNECTIONS"), after);
    EXPECT_EQ(table<13>().finalize(context), Status::success);
  }
}

// From 2.31 on, NCCL makes a group for each thread whatever NCCL_GIN_NCONNECTIONS says.
TEST_F(OneSidedTables, RefuseProxyThreadsThatWouldUndoTheOrderOfSignals) {
  const Environment threads{{"NCCL_GIN_PROXY_NTHREADS", "2"}, {"NCCL_GIN_NCONNECTIONS", ""}};
  const LogCapture log;
  const Plugin network;
  EXPECT_EQ(try_init<14>(), Status::success);
  EXPECT_EQ(try_init<16>(), Status::invalid_usage);
  EXPECT_TRUE(warned_once(log, {"NCCL_GIN_PROXY_NTHREADS=2"}));
  const Environment chosen{{"NCCL_GIN_NCONNECTIONS", "2"}};
  EXPECT_EQ(try_init<16>(), Status::success);
}

TEST_F(OneSidedTables, KeepNicsUnfusedForTheReleasesThatWouldTurnThemOff) {
  const Plugin network;
  const auto merge_level = [] { return std::string(variable("NCCL_NET_MERGE_LEVEL")); };
  const auto after = [&](auto start) {
    const Environment unset{{"NCCL_NET_MERGE_LEVEL", ""}};
    EXPECT_EQ(start(), Status::success);
    return merge_level();
  };
  EXPECT_EQ(after([&] { return try_init<11>(); }), "");
  EXPECT_EQ(after([&] { return try_init<12>(); }), "LOC");
  EXPECT_EQ(after([&] { return try_init<13>(); }), "LOC");
  EXPECT_EQ(after([&] { return try_init<14>(), try_init<13>(); }), "");
}

// NCCL asks for the topology, then after `listen` for its windows, and then for its registrations.
TEST_F(OneSidedTables, ClaimDmaBufForWindowsThatAreStagedButNotForTheTopology) {
  const Plugin network;
  const auto& rma = table<14>();
  const auto pointers = [&] {
    abi::Properties<12> properties{};
    EXPECT_EQ(rma.getProperties(0, &properties), Status::success);
    return properties.ptrSupport;
  };
  EXPECT_EQ(pointers(), abi::ptr_host);
  NetHandle handle{};
  void* listener = nullptr;
  ASSERT_EQ(rma.listen(nullptr, 0, handle.data(), &listener), Status::success);
  EXPECT_EQ(pointers(), abi::ptr_host | abi::ptr_dmabuf);
  EXPECT_EQ(pointers(), abi::ptr_host);
  rma.closeListen(listener);
}

TEST_F(OneSidedTables, SayWhenAnEarlierCommunicatorHasCostALaterOneItsPuts) {
  const LogCapture log;
  EXPECT_EQ(try_init<14>(), Status::invalid_usage);
  const Plugin network;
  EXPECT_TRUE(warned_once(log, {"one-sided", "another network"}));
}

TEST_F(OneSidedTables, StopWaitingForARankWhenNcclAborts) {
  const LogCapture log;
  const Plugin network;
  const auto& rma = table<17>();
  std::array<NetHandle, 2> handles{};
  std::array<void*, 2> listeners{};
  std::array<void*, 2> all{handles[0].data(), handles[1].data()};
  for (const int rank : {0, 1}) {
    ASSERT_EQ(rma.listen(nullptr, 0, all[rank], &listeners[rank]), Status::success);
  }
  volatile uint32_t aborted = 1;
  void* group = nullptr;
  EXPECT_NE(rma.connect(nullptr, all.data(), 2, 0, listeners[0], &group, &aborted),
            Status::success);
  EXPECT_TRUE(warned_once(log, {"aborted before rank"}));
  for (void* listener : listeners) rma.closeListen(listener);
}

TEST(OneSidedTablesName, IsNcclNetAsAnEnvFileLeavesIt) {
  for (const char* name : {"\"AWS Libfabric\"", "'Libfabric'", " OFI", "weft\r"}) {
    const Child loader([&](Channel&) {
      const Environment given{{"NCCL_NET", name}};
      void* library = dlopen(plugin_file().c_str(), RTLD_NOW);
      // The name comes first in every table.
      for (const char* table : {"ncclNetPlugin_v10", "ncclRmaPlugin_v14"}) {
        EXPECT_STREQ(*static_cast<const char**>(dlsym(library, table)), name);
      }
    });
  }
}

// NCCL would leave out flushes that other ranks' puts need.
TEST_F(OneSidedTables, ASignalIsNotSaidToFlushOtherRanksPuts) {
  abi::RmaProperties properties{.flushesAllPutsOnAnySignal = true};
  EXPECT_EQ(table<16>().getRmaProperties(nullptr, &properties), Status::success);
  EXPECT_FALSE(properties.flushesAllPutsOnAnySignal);
}

TEST_F(OneSidedTables, ADestroyedContextIsRefused) {
  const LogCapture log;
  RmaGroup group(16, 0, [](const NetHandle& own) { return std::vector{own}; });
  Segment signals(group, sizeof(uint64_t), nullptr);
  group.wait(group.put({}, {}, 0, 0, {signals.at(0)}));
  await("the signal", [&] { return signals.word(0) == 1; });
  group.destroy_queues();
  EXPECT_EQ(status_of([&] { group.put({}, {}, 0, 0, {signals.at(0)}); }), Status::invalid_argument);
  EXPECT_TRUE(warned_once(log, {"Context 0", "destroyed"}));
  EXPECT_EQ(signals.word(0), 1U);
}

}  // namespace
}  // namespace weft::test
