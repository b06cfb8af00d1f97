// The data path. Flow checks every byte, the guard bytes and the sizes that `test` reports.
#include <numeric>

#include "functional/ranks.h"

namespace weft::test {
namespace {

class Transfer : public TableTest {
 protected:
  // Lets one end fill its queue before the other makes any call.
  void carry_after(bool first, const Comm& comm, const Plan& plan) {
    Flow flow(comm, plan);
    if (first) flow.post();
    peer_.meet();
    flow.finish();
  }
};

// Too slow to repeat for each table and provider.
using LongTransfer = RankTest;

// Every limit of the plugin and of the providers is a power of two, less a header at most.
std::vector<size_t> sizes_around_thresholds() {
  std::vector<size_t> sizes{0, 1, 0, 0, 8927, 8928, 8929, 9000, 600 * KiB};
  for (size_t power = 4; power <= MiB; power *= 2) {
    sizes.insert(sizes.end(), {power - 1, power, power + 1});
    if (power < 256 || power > 64 * KiB) continue;
    for (size_t header = 8; header <= 128; header += 8) sizes.push_back(power - header);
  }
  return sizes;
}

TEST_P(Transfer, ReceiverPostsFirst) {
  const Plugin plugin(GetParam());
  carry_after(!sender(), one_way(plugin), Plan::of(sizes_around_thresholds()));
}

TEST_P(Transfer, SenderPostsFirst) {
  const Plugin plugin(GetParam());
  carry_after(sender(), one_way(plugin), Plan::of(sizes_around_thresholds()));
}

TEST_P(Transfer, EverySmallSize) {
  const Plugin plugin(GetParam());
  std::vector<size_t> sizes(300);
  std::iota(sizes.begin(), sizes.end(), 0);
  carry(one_way(plugin), Plan::of(sizes));
}

TEST_P(Transfer, SendsShorterThanTheirReceives) {
  const Plugin plugin(GetParam());
  Plan plan = Plan::of({0, 1, 127, 128, 4 * KiB, 16 * KiB + 1, 64 * KiB + 1, 300 * KiB, MiB - 1});
  for (Group& group : plan.groups) group[0].room = MiB;
  carry(one_way(plugin), plan);
}

// NCCL's pattern in a small collective. Where there are workers, the longer of these go now in the
// stream and now as chunks, which the empty ones overtake.
TEST_P(Transfer, SmallMessagesInLargeReceivesKeepTheirOrder) {
  const Plugin plugin(GetParam());
  Plan plan = Plan::of({16 * KiB, 0, 16 * KiB, 8, 8 * KiB + 1, 8 * KiB, 0, 0, 0, 0, 12 * KiB});
  for (Group& group : plan.groups) group[0].room = 64 * KiB;
  carry(Duplex(peer_, plugin), plan.repeated(220));
}

// Where small messages are copied they need no handle, whatever else would have carried them.
TEST_P(Transfer, ASmallSendWithoutAHandleArrivesOrIsRefused) {
  const Plugin plugin(GetParam());
  const Comm comm = one_way(plugin);
  constexpr size_t size = 12 * KiB;
  constexpr size_t room = 64 * KiB;
  constexpr size_t count = 8;
  const Buffer buffer(comm, count * room);
  const auto part = [&](size_t i) { return buffer.bytes().subspan(i * room, room); };
  std::vector<void*> requests;
  for (size_t i = 0; i < count && !sender(); ++i) {
    requests.push_back(comm.receive(buffer.buffer(part(i))));
  }
  peer_.meet();
  sleep_for(Seconds(0.1));  // for the grants to arrive
  for (size_t i = 0; i < count && sender(); ++i) {
    fill(part(i).first(size), i);
    const NetBuffer registered = buffer.buffer(part(i).first(size));
    NetBuffer bare = registered;
    bare.region = nullptr;
    void* request = nullptr;
    if (plugin.table().isend(comm.get(), bare, request) != Status::success) {
      EXPECT_EQ(log_.warnings("registered").size(), 1U);
      log_.clear();
      request = comm.send(registered);
    }
    requests.push_back(request);
  }
  for (size_t i = 0; i < count; ++i) {
    ASSERT_EQ(comm.wait(requests[i]), size);
    verify(part(i).first(size), i);
  }
}

// Grants and confirmations may wait for company, but not for a message that waits for them.
TEST_P(Transfer, ASendFinishesWhileLaterReceivesAreOpen) {
  const Plugin plugin(GetParam());
  const Comm comm = one_way(plugin);
  constexpr size_t size = 100 * KiB;
  constexpr size_t count = 6;
  const Buffer buffer(comm, count * size);
  const auto part = [&](size_t i) { return buffer.bytes().subspan(i * size, size); };
  for (const bool receiver_polls : {true, false}) {
    std::vector<void*> receives;
    for (size_t i = 0; i < count; ++i) {
      if (sender()) {
        fill(part(i), i + receiver_polls);
        comm.wait(comm.send(buffer.buffer(part(i))));
      } else {
        receives.push_back(comm.receive(buffer.buffer(part(i))));
      }
    }
    if (!receiver_polls) peer_.meet();
    for (size_t i = 0; i < receives.size(); ++i) {
      ASSERT_EQ(comm.wait(receives[i]), size);
      verify(part(i), i + receiver_polls);
    }
  }
}

TEST_P(Transfer, GroupsWithShuffledTagsInBothDirections) {
  const Plugin plugin(GetParam());
  carry(Duplex(peer_, plugin), Plan::random(GetParam(), 60, 256 * KiB));
}

// On a comm that several ranks share, one of them may run many groups ahead of another.
TEST_P(Transfer, EachTagKeepsItsOwnOrder) {
  const Plugin plugin(GetParam());
  const Comm comm = one_way(plugin);
  constexpr int tags = 3;
  const std::vector<size_t> sizes{100 * KiB, 8, 0, 20 * KiB, 500, 200 * KiB};
  const int groups = static_cast<int>(sizes.size());
  if (!sender()) {
    Plan plan{std::vector<Group>(groups)};
    for (int group = 0; group < groups; ++group) {
      for (int tag = 0; tag < tags; ++tag) {
        plan.groups[group].push_back({sizes[(group + tag) % groups], 200 * KiB, tag});
      }
    }
    return Flow(comm, plan, 8 * MiB).finish();
  }
  const Buffer buffer(comm, tags * groups * 200 * KiB);
  std::vector<void*> requests;
  for (int tag = tags - 1; tag >= 0; --tag) {
    for (int group = 0; group < groups; ++group) {
      const Bytes part = buffer.bytes().subspan(requests.size() * 200 * KiB);
      const Bytes payload = part.first(sizes[(group + tag) % groups]);
      fill(payload, message_number(0, group, tag));
      requests.push_back(comm.send(buffer.buffer(payload, tag)));
    }
  }
  for (void* request : requests) comm.wait(request);
}

// Either end alone can open as many requests as NCCL was promised; more are refused, not lost.
TEST_P(Transfer, FullDepth) {
  const Plugin plugin(GetParam());
  const Comm comm = one_way(plugin);
  for (const size_t size : {size_t{8}, 17 * KiB}) {
    Group group;
    for (int tag = 0; tag < 8; ++tag) group.push_back({size, size, tag});
    const Plan plan = Plan{{group}}.repeated(36);
    for (const bool first : {sender(), !sender()}) {
      Flow flow(comm, plan, 5 * MiB);
      if (first) {
        await("the full depth", [&] {
          flow.post();
          return flow.open_requests() >= (sender() ? 256 : 32);
        });
      }
      peer_.meet();
      flow.finish();
    }
  }
}

TEST_P(Transfer, PingPong) {
  const Plugin plugin(GetParam());
  const Duplex duplex(peer_, plugin);
  const Buffer out(duplex.out, 64);
  const Buffer in(duplex.in, 64);
  for (int turn = 0; turn < 100; ++turn) {
    if (sender() == (turn % 2 == 0)) {
      fill(out.bytes(), turn);
      ASSERT_EQ(duplex.out.wait(duplex.out.send(out.whole())), 64U);
    } else {
      ASSERT_EQ(duplex.in.wait(duplex.in.receive(in.whole())), 64U);
      verify(in.bytes(), turn);
    }
  }
}

// For a flush, no request means that there is nothing to wait for.
TEST_P(Transfer, FlushLeavesTheDataAlone) {
  const Plugin plugin(GetParam());
  const Comm comm = one_way(plugin);
  const Buffer buffer(comm, 100 * KiB);
  if (sender()) fill(buffer.bytes(), 1);
  comm.wait(sender() ? comm.send(buffer.whole()) : comm.receive(buffer.whole()));
  if (!sender()) {
    void* request = &request;
    ASSERT_EQ(plugin.table().iflush(comm.get(), std::array{buffer.whole()}, request),
              Status::success);
    ASSERT_NE(request, &request);
    await("the flush", [&] { return request == nullptr || comm.test(request); });
  }
  verify(buffer.bytes(), 1);
}

FOR_EVERY_TABLE(Transfer);

using LargeMessage = RankTest;

// Soft-RoCE moves at most 8 MiB in one operation.
TEST_F(LargeMessage, IsCutToFitTheProvider) {
  const Plugin plugin;
  carry(one_way(plugin), Plan::of({8 * MiB + 1, 8, 17 * MiB - 3}));
}

TEST_F(LongTransfer, OneGibibyte) {
  const Plugin plugin;
  carry(one_way(plugin), Plan::of({8, 1024 * MiB, 8}));
}

TEST_F(LongTransfer, SixteenBitCountersWrap) {
  const Plugin plugin;
  const Comm comm = one_way(plugin);
  carry(comm, Plan::of({8, 0, 100}).repeated(70'000));
  carry(comm, Plan::of({16 * KiB + 1}).repeated(70'000));
}

TEST_F(LongTransfer, MixedSizesInBothDirections) {
  const Plugin plugin;
  carry(Duplex(peer_, plugin), Plan::random(1, 1000, 2 * MiB));
}

}  // namespace
}  // namespace weft::test
