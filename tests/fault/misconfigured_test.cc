// Mistakes in how a job or its network is set up. The log has to name each one for what it is.
#include "fault/network.h"
#include "host/environment.h"

namespace weft::test {
namespace {

TEST(Misconfigured, RanksThatDisagreeLearnBothValues) {
  const std::vector<std::string> words{"The ranks disagree", "NCCL_BUFFSIZE=8388608",
                                       "NCCL_BUFFSIZE=16777216"};
  Child peer([&](Channel& parent) {
    const Environment theirs{{"NCCL_BUFFSIZE", "16777216"}};
    const LogCapture log;
    const Plugin plugin;
    EXPECT_EQ(status_of([&] { accept_from(parent, plugin); }), Status::invalid_usage);
    EXPECT_TRUE(warned_once(log, words));
    parent.meet();
  });
  const Environment ours{{"NCCL_BUFFSIZE", "8388608"}};
  const LogCapture log;
  const Plugin plugin;
  EXPECT_EQ(status_of([&] { connect_to(peer, plugin); }), Status::invalid_usage);
  EXPECT_TRUE(warned_once(log, words));
  EXPECT_TRUE(warned_once(log, names_of(peer)));
  peer.meet();
}

// A trainer and an inference server, say, that share one communicator for sends and receives.
TEST(Misconfigured, RanksThatDisagreeOnlyOnCollectivesConnectWithAWarning) {
  const std::pair<const char*, const char*> differences[] = {{"NCCL_ALGO", "Ring"},
                                                             {"NCCL_PROTO", "Simple"},
                                                             {"WEFT_LATENCY", "35"},
                                                             {"NCCL_NVLS_CHUNKSIZE", "65536"}};
  for (const auto& difference : differences) {
    Child peer([&](Channel& parent) {
      const Environment theirs{difference};
      const LogCapture log;
      const Plugin plugin;
      const Duplex duplex(parent, plugin);
      parent.meet();
    });
    const LogCapture log;
    const Plugin plugin;
    const Duplex duplex(peer, plugin);
    EXPECT_TRUE(warned_once(
        log, {"The ranks disagree", format("{}={}", difference.first, difference.second)}));
    peer.meet();
  }
}

TEST(Misconfigured, OneRankCanAllowADisagreementAndAStallRecallsIt) {
  Child peer([&](Channel& parent) {
    const Environment theirs{{"NCCL_BUFFSIZE", "16777216"}, {"WEFT_MUST_AGREE", "off"}};
    const LogCapture log;
    const Plugin plugin;
    const Duplex duplex(parent, plugin);
    parent.meet();
  });
  const Environment ours{{"WEFT_STALL_REPORT", "500ms"}};
  const LogCapture log;
  const Plugin plugin;
  const Duplex duplex(peer, plugin);
  void* request = duplex.in.receive({});
  await("the stall report", [&] {
    return duplex.in.test(request) || !log.warnings("for a message to or from").empty();
  });
  EXPECT_EQ(log.warnings("NCCL_BUFFSIZE=16777216").size(), 2U);  // the first came on connecting
  peer.meet();
}

TEST(Misconfigured, AProtocolThatIsChosenAfterTheFirstCommunicatorIsChecked) {
  const LogCapture log;
  const Plugin first;
  const Environment changed{{"NCCL_PROTO", "LL128"}};
  const Plugin second;
  const Plugin third;
  EXPECT_TRUE(warned_once(log, {"NCCL_PROTO=LL128 can give wrong results"}));
}

// The tcp provider was rewritten for 1.18, and kept its protocol.
TEST(MixedVersions, OfLibfabricWorkTogether) {
  const std::string other(variable("TEST_LIBFABRIC2"));
  if (other.empty()) GTEST_SKIP() << "needs libfabric 2.x in TEST_LIBFABRIC2";
  Child peer([&](Channel& parent) {
    const Environment theirs{{"WEFT_LIBFABRIC", other}};
    follow_traffic(parent);
  });
  const LogCapture log;
  const Plugin plugin;
  const Duplex duplex(peer, plugin);
  Traffic traffic(duplex);
  traffic.advance();
  traffic.stop(peer);
  EXPECT_EQ(log.warnings(), std::vector<std::string>{});
}

// Either end may be the one that finds the cause. The other then only hears that the rail is down.
TEST(Misconfigured, ARailWithTooSmallAnMtuIsNamedAndAvoided) {
  NEEDS_NAMESPACES();
  const LogCapture log;
  Network network(2, [&](Channel& parent) {
    follow_traffic(parent);
    EXPECT_TRUE(warned_once(log, {"Rail rail0 "}));  // its name for our rail 1
    parent.tell(log.warnings("MTU").size());
  });
  network.lose_large_packets(1);
  {
    const Plugin plugin;
    const Duplex duplex(network.peer(), plugin);
    Traffic traffic(duplex);
    traffic.run_until("word of the rail", [&] { return !log.warnings().empty(); });
    traffic.run_for(Seconds(4));  // in which the rail is tried, and fails, once more
    traffic.advance();
    traffic.stop(network.peer());
  }
  EXPECT_TRUE(warned_once(log, {"Rail rail1 "}));
  EXPECT_GT(log.warnings("MTU").size() + network.peer().hear<size_t>(), 0U);
}

class Firewall : public testing::TestWithParam<const char*> {};

TEST_P(Firewall, ThatRejectsUsIsNotTakenForAnExit) {
  NEEDS_NAMESPACES();
  const Environment settings{{"WEFT_PEER_TIMEOUT", setting_of(allowance(Seconds(2)))}};
  Network network(1, listen_and_idle);
  network.reject_connections(GetParam());
  const LogCapture log;
  const Plugin plugin;
  EXPECT_EQ(status_of([&] { connect_to(network.peer(), plugin); }), Status::remote_error);
  EXPECT_TRUE(warned_once(log, {"firewall", "198.18.0.2 port "}));
  EXPECT_EQ(log.warnings("exited"), std::vector<std::string>{});
  network.peer().kill();
}

INSTANTIATE_TEST_SUITE_P(, Firewall,
                         testing::Values("tcp reset", "icmpx port-unreachable",
                                         "icmpx admin-prohibited"));

}  // namespace
}  // namespace weft::test
