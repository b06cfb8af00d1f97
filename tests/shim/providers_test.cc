// What the plugin makes of machines with hardware providers. Each case runs in a process of its
// own, since the machine is fixed at the first call.
#include <rdma/fabric.h>

#include <set>

#include "shim.h"
#include "support/child.h"
#include "support/usage.h"

namespace weft::test {
namespace {

class Providers : public testing::Test {
 protected:
  bool logged(std::string_view words) const {
    for (const LogLine& line : log_.lines()) {
      if (line.text.find(words) != std::string::npos) return true;
    }
    return false;
  }

  LogCapture log_{abi::LogLevel::warn};
};

TEST_F(Providers, SixtyFourNicsAreAllListed) {
  const Environment machine{{"SHIM_PROFILE", "efa"}, {"SHIM_NICS", "64"}};
  const Plugin plugin;
  std::set<std::string> names;
  for (int device = 0; device < plugin.devices(); ++device) {
    names.insert(plugin.properties(device).name);
  }
  EXPECT_EQ(names.size(), 64);
  carry(Duplex(plugin, 63));
}

TEST_F(Providers, ABrokenNicIsSkipped) {
  const Environment machine{{"SHIM_PROFILE", "cxi"}, {"SHIM_NICS", "4"}, {"SHIM_BROKEN", "1"}};
  const Plugin plugin;
  ASSERT_EQ(plugin.devices(), 3);
  EXPECT_EQ(plugin.properties(1).name, "cxi2");
  EXPECT_TRUE(warned_once(log_, {"cxi1", "fi_enable"}));
  carry(Duplex(plugin, 1));
}

TEST_F(Providers, ADomainThatWillNotOpenGivesTheLikelyCause) {
  const Environment machine{{"SHIM_PROFILE", "cxi"}, {"SHIM_NICS", "4"}, {"SHIM_NO_DOMAIN", "all"}};
  EXPECT_EQ(status_of([] { Plugin{}; }), Status::system_error);
  EXPECT_TRUE(warned_once(log_, {"fi_domain", "cxi0", "VNI"}));
}

TEST_F(Providers, AFabricThatWillNotOpenIsNotLeftInSilence) {
  const Environment machine{{"SHIM_PROFILE", "cxi,real"}, {"SHIM_NO_DOMAIN", "all"}};
  const Plugin plugin;
  EXPECT_EQ(plugin.properties().name, "lo");
  EXPECT_TRUE(warned_once(log_, {"cxi0", "VNI"}));
}

TEST_F(Providers, EfaDirectIsPreferred) {
  const Environment machine{{"SHIM_PROFILE", "efa-direct,efa,real"}, {"SHIM_NICS", "2"}};
  EXPECT_EQ(Plugin().devices(), 2);
  EXPECT_TRUE(logged("fabric is efa-direct"));
}

TEST_F(Providers, TheTaggedCarrierTakesPlainEfa) {
  const Environment machine{{"SHIM_PROFILE", "efa-direct,efa"}, {"WEFT_CARRIER", "tagged"}};
  const Plugin plugin;
  carry(Duplex(plugin));
  EXPECT_GT(shim::count("tsend"), 0);
}

TEST_F(Providers, Psm3sStandInForAnyNicIsNoDevice) {
  const Environment machine{{"SHIM_PROFILE", "psm3"}, {"SHIM_NICS", "2"}};
  EXPECT_EQ(Plugin().devices(), 2);
}

TEST_F(Providers, AnOlderLibfabricIsNotAskedForMore) {
  const Environment machine{{"SHIM_PROFILE", "efa"}, {"SHIM_VERSION", "1.17"}};
  const Plugin plugin;
  carry(Duplex(plugin));
}

TEST_F(Providers, AnOldOpxIsNotTrustedWithTheWriteCarrier) {
  const Environment machine{
      {"SHIM_PROFILE", "opx"}, {"SHIM_VERSION", "2.0"}, {"WEFT_CARRIER", "write"}};
  const Plugin plugin;
  carry(Duplex(plugin));
  EXPECT_TRUE(logged("WEFT_CARRIER=write is not followed"));
}

// A peer that wakes cannot write there, since the key ends with the region.
TEST_F(Providers, CxiFreesTheRingOfAPeerThatIsGivenUp) {
  const Environment machine{{"SHIM_PROFILE", "cxi"}, {"WEFT_PEER_TIMEOUT", "2s"}};
  const auto visit = [](Channel& parent) {
    const Plugin plugin;
    carry(Duplex(parent, plugin));
    parent.signal();
    await_death();
  };
  Child first(visit);
  Child killed(visit);
  Child frozen(visit);
  const Plugin plugin;
  carry(Duplex(first, plugin));
  const long addresses = shim::count("addresses");
  const long regions = shim::count("regions");
  for (Child* peer : {&killed, &frozen}) {
    carry(Duplex(*peer, plugin));
    peer->await_signal();
  }
  ASSERT_EQ(shim::count("regions"), regions + 2);
  killed.kill();
  frozen.freeze();
  await("both to be forgotten", [&] { return shim::count("addresses") == addresses; });
  EXPECT_EQ(shim::count("regions"), regions);
  first.kill();
  frozen.kill();
}

TEST_F(Providers, TheTrafficClassReachesTheEndpoint) {
  const Environment machine{{"SHIM_PROFILE", "cxi"}};
  constexpr int expedited_forwarding = 46 << 2;
  NetTable table(plugin_file());
  NetContext context{.traffic_class = expedited_forwarding};
  NetHandle handle;
  void* listener = nullptr;
  void* sender = nullptr;
  require(table.init(context), "init");
  require(table.listen(context, 0, handle, listener), "listen");
  await("a connection", [&] {
    require(table.connect(context, 0, handle, sender), "connect");
    return sender != nullptr && shim::count("endpoints") > 0;
  });
  EXPECT_EQ(shim::count("traffic_class"), FI_TC_LOW_LATENCY);
  EXPECT_TRUE(log_.warnings().empty());
  require(table.close_send(sender), "closeSend");
  require(table.close_listen(listener), "closeListen");
  require(table.finalize(context), "finalize");
}

// This and the next show that Carrier.LeavesBulkDataToTheNic would see a worker or a copy.
TEST_F(Providers, TcpHasWorkers) {
  const Environment machine{{"SHIM_PROFILE", "real"}, {"WEFT_LANES", "2"}};
  const Plugin plugin;
  const Duplex duplex(plugin);
  await("two workers", [&] { return carry(duplex), threads_named("weft-worker") == 2; });
}

TEST_F(Providers, TcpHasAWorkerForTheCpuThatNcclLeaves) {
  const Environment machine{{"SHIM_PROFILE", "real"}, {"WEFT_CPUS", "3"}};
  const Plugin plugin;
  const Duplex duplex(plugin);
  await("one worker", [&] { return carry(duplex), threads_named("weft-worker") == 1; });
}

TEST_F(Providers, ASmallMessageIsCopied) {
  const Environment machine{{"SHIM_PROFILE", "efa"}};
  const Plugin plugin;
  const Duplex duplex(plugin);
  const Buffer source(duplex.out, KiB);
  const Buffer target(duplex.in, KiB);
  shim::watch(source.bytes().data(), KiB);
  duplex.out.wait(duplex.out.send(source.whole()));
  EXPECT_EQ(duplex.in.wait(duplex.in.receive(target.whole())), KiB);
  EXPECT_EQ(shim::count("watched_bytes"), 0);
}

// They are the grant, the receive and the send. Now and then a frame acknowledges the grants.
TEST_F(Providers, AMessageOnSlingshotTakesThreePosts) {
  const Environment machine{{"SHIM_PROFILE", "cxi"}};
  const Plugin plugin;
  const Duplex duplex(plugin);
  carry(duplex);
  const auto posts = [] {
    long sum = 0;
    for (const char* call : {"tsend", "trecv", "write", "read"}) sum += shim::count(call);
    return sum;
  };
  constexpr long messages = 200;
  const long before = posts();
  const long frames_before = shim::count("send");
  carry(duplex, Plan::of({64 * KiB}).repeated(messages));
  EXPECT_LE(posts() - before, 3 * messages);
  EXPECT_LT(shim::count("send") - frames_before, messages / 2);
}

struct Choice {
  const char* profile;
  bool tagged;
};

class Carrier : public testing::TestWithParam<Choice> {};

TEST_P(Carrier, SuitsTheProvider) {
  const Environment machine{{"SHIM_PROFILE", GetParam().profile}};
  const Plugin plugin;
  const long trial_writes = shim::count("write");
  carry(Duplex(plugin));
  EXPECT_EQ(shim::count("tsend") > 0, GetParam().tagged);
  // Either carrier may write its grants.
  EXPECT_TRUE(GetParam().tagged || shim::count("write") > trial_writes);
}

TEST_P(Carrier, LeavesBulkDataToTheNic) {
  const Environment machine{{"SHIM_PROFILE", GetParam().profile}, {"WEFT_LANES", "2"}};
  const Plugin plugin;
  const Duplex duplex(plugin);
  const Buffer source(duplex.out, 4 * MiB);
  const Buffer target(duplex.in, 4 * MiB);
  uint64_t message = 0;
  for (const size_t size : {16 * KiB, 3 * MiB + 1}) {
    for (const Buffer* watched : {&source, &target}) {
      fill(source.bytes().first(size), ++message);
      shim::watch(watched->bytes().data(), watched->bytes().size());
      void* receive = duplex.in.receive(target.whole());
      duplex.out.wait(duplex.out.send(source.first(size)));
      ASSERT_EQ(duplex.in.wait(receive), size);
      verify(target.bytes().first(size), message);
      EXPECT_EQ(shim::count("watched_bytes"), size);
    }
  }
  EXPECT_EQ(threads_named("weft-worker"), 0);
  EXPECT_EQ(shim::count("domains"), 1);
}

INSTANTIATE_TEST_SUITE_P(Each, Carrier,
                         testing::Values(Choice{"efa", false}, Choice{"efa-direct", false},
                                         Choice{"cxi", true}, Choice{"cxi-writedata", true},
                                         Choice{"opx", true}, Choice{"psm3", true}));

}  // namespace
}  // namespace weft::test
