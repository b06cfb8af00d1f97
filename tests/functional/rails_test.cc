// Devices of several NICs. The host needs four.
#include "functional/ranks.h"

namespace weft::test {
namespace {

class Rails : public RankTest {
 protected:
  void SetUp() override {
    RankTest::SetUp();
    if (Plugin().devices() < 4) GTEST_SKIP() << "needs four NICs";
  }
};

TEST_F(Rails, AFusedDeviceIsTheSumOfItsMembers) {
  for (int version = 9; version <= abi::newest_net; ++version) {
    const Plugin plugin(version);
    const int nics = plugin.devices();
    int fused = -1;
    ASSERT_EQ(plugin.table().fuse(std::array{1, 3}, fused), Status::success);
    EXPECT_EQ(fused, nics);
    EXPECT_EQ(plugin.devices(), nics + 1);
    const NetProperties sum = plugin.properties(fused);
    EXPECT_EQ(sum.members, (std::vector{1, 3}));
    EXPECT_EQ(sum.speed, plugin.properties(1).speed + plugin.properties(3).speed);
    for (int nic = 0; nic < nics; ++nic) EXPECT_NE(sum.name, plugin.properties(nic).name);
  }
}

TEST_F(Rails, BadMembersAreRefused) {
  const Plugin plugin;
  const int nics = plugin.devices();
  for (const std::vector<int>& members : {std::vector<int>{}, {0, nics}, {-1, 0}, {1, 1}}) {
    int fused = -1;
    EXPECT_NE(plugin.table().fuse(members, fused), Status::success);
    EXPECT_EQ(log_.warnings().size(), 1U);
    log_.clear();
  }
  EXPECT_EQ(plugin.devices(), nics);
}

TEST_F(Rails, OneTwoAndFourConnectToOneAnother) {
  const Plugin plugin;
  const std::array devices{plugin.fuse(1), plugin.fuse(2), plugin.fuse(4)};
  for (size_t even = 0; even < devices.size(); ++even) {
    for (size_t odd = even; odd < devices.size(); ++odd) {
      SCOPED_TRACE(format("{} rails and {}", 1 << even, 1 << odd));
      const Duplex duplex(peer_, plugin, devices[sender() ? even : odd]);
      carry(duplex, Plan::random(even * 3 + odd, 20, MiB));
      carry(duplex, Plan::of({3 * MiB + 1, 8}));
    }
  }
}

TEST_F(Rails, TheEndsMayUseDifferentNics) {
  const Plugin plugin;
  carry(Duplex(peer_, plugin, sender() ? 0 : 3));
}

TEST_F(Rails, DevicesThatShareANicWorkAtOnce) {
  const Plugin plugin;
  const Comm narrow = one_way(plugin, 1);
  const Comm wide = one_way(plugin, plugin.fuse(2));
  Flow first(narrow, Plan::random(1, 40, MiB));
  Flow second(wide, Plan::random(2, 40, MiB));
  finish(std::array{&first, &second});
}

TEST_F(Rails, ASettingFusesThemForOlderTables) {
  const int nics = Plugin().devices();
  const Environment settings{{"WEFT_RAILS", "2"}};
  const Plugin plugin(6);
  ASSERT_EQ(plugin.devices(), nics / 2);
  carry(Duplex(peer_, plugin, 1), Plan::random(1, 20, MiB));
}

}  // namespace
}  // namespace weft::test
