// One-sided transfers while rails die, peers go missing and segments are withdrawn.
#include <algorithm>
#include <deque>

#include "fault/network.h"
#include "onesided/segment.h"

namespace weft::test {
namespace {

// Each end puts numbered pieces with a signal into the other's ring, and gets pieces from it. The
// target checks a piece as soon as its signal shows, wipes it, and then signals that the slot is
// free. So a signal that is early, lost or doubled is found, as is data written after its signal.
class Exchange {
 public:
  Exchange(Channel& other, int rank)
      : other_(other),
        rank_(rank),
        group_(other, rank),
        source_(group_, slots * slot_size, nullptr),
        ring_(group_, slots * slot_size, nullptr),
        library_(group_, 2 * get_size, nullptr),
        signals_(group_, 2 * sizeof(uint64_t), nullptr) {
    library_.write(0, random_data(get_size, rank_));
    other_.meet();
  }

  void run_until(const char* what, const std::function<bool()>& condition,
                 Seconds limit = patience()) {
    for (Pacer pacer(what, limit); !condition(); pacer.idle()) step();
  }

  // Until all that is open now has ended, and more.
  void advance() {
    const uint64_t puts = sent_ + slots;
    const uint64_t gets = gets_ + 2;
    run_until("puts and gets", [&] { return signals_.word(freed) >= puts && gets_ >= gets; });
  }

  // Both ends call it.
  void finish() {
    last_ = sent_;
    const uint64_t theirs = other_.swap(sent_);
    run_until("the last pieces", [&] {
      return checked_ == theirs && signals_.word(freed) == sent_ && open_.empty() && !get_;
    });
    other_.meet();
    EXPECT_EQ(signals_.word(filled), theirs);
    EXPECT_EQ(signals_.word(freed), sent_);
    ring_.verify();
    EXPECT_FALSE(group_.has_failed());
    other_.meet();
  }

 private:
  static constexpr size_t slots = 16;
  static constexpr size_t slot_size = 192 * KiB;
  static constexpr size_t get_size = 4 * MiB;  // so that a cut finds one half received
  static constexpr size_t filled = 0;
  static constexpr size_t freed = sizeof(uint64_t);

  static Data piece(int rank, uint64_t number) {
    constexpr size_t sizes[] = {64, 7 * KiB, slot_size, 0, 7 * KiB};
    return random_data(sizes[number % std::size(sizes)], 2 * number + rank);
  }

  void step() {
    group_.progress();
    while (!open_.empty() && group_.test(open_.front())) open_.pop_front();
    while (sent_ < last_ && sent_ < signals_.word(freed) + slots) put();
    while (checked_ < signals_.word(filled)) check();
    step_get();
  }

  void put() {
    const size_t at = sent_ % slots * slot_size;
    const Data data = piece(rank_, sent_);
    source_.write(at, data);
    const RmaRoute route(1 - rank_, static_cast<int>(sent_++ % RmaGroup::queues));
    open_.push_back(
        group_.put(source_.at(at), ring_.at(at), data.size(), route, {signals_.at(filled)}));
  }

  void check() {
    const size_t at = checked_ % slots * slot_size;
    const Data data = piece(1 - rank_, checked_++);
    if (ring_.read(at, data.size()) != data) throw Failure(format("put {} is wrong", checked_));
    ring_.write(at, Data(data.size()));
    open_.push_back(group_.put({}, {}, 0, 1 - rank_, {signals_.at(freed)}));
  }

  void step_get() {
    if (get_ != nullptr) {
      if (!group_.test(get_)) return;
      get_ = nullptr;
      if (library_.read(get_size, get_size) != random_data(get_size, 1 - rank_)) {
        throw Failure(format("get {} is wrong", gets_));
      }
      library_.write(get_size, Data(get_size));
      ++gets_;
    }
    if (sent_ < last_)
      get_ = group_.get(library_.at(0), library_.at(get_size), get_size, 1 - rank_);
  }

  Channel& other_;
  const int rank_;
  RmaPair group_;
  Segment source_;
  Segment ring_;
  Segment library_;  // what the other end gets, and then room for what this one does
  Segment signals_;
  std::deque<void*> open_;
  void* get_ = nullptr;
  uint64_t sent_ = 0;
  uint64_t last_ = UINT64_MAX;
  uint64_t checked_ = 0;
  uint64_t gets_ = 0;
};

class OneSidedRail : public testing::TestWithParam<Cut> {};

TEST_P(OneSidedRail, DiesAndNoSignalIsLostOrDoubled) {
  NEEDS_NAMESPACES();
  Network network(2, [](Channel& parent) {
    Exchange exchange(parent, 1);
    exchange.run_until(
        "the end of the test", [&] { return parent.ready(); }, 4 * patience());
    exchange.finish();
  });
  Exchange exchange(network.peer(), 0);
  for (const int rail : {0, 1}) {
    const uint64_t enough = network.bytes_on(rail) + MiB;
    exchange.run_until(
        "data on the rail", [&] { return network.bytes_on(rail) > enough; },
        allowance(Seconds(15)));
    network.cut(rail, GetParam());
    exchange.advance();
    exchange.advance();
    network.mend(rail);
  }
  exchange.finish();
}

// With its answers lost, an end cannot tell whether its signals have been applied.
INSTANTIATE_TEST_SUITE_P(, OneSidedRail, testing::Values(Cut::near_end_down, Cut::inbound_lost),
                         [](const auto& cut) {
                           return cut.param == Cut::inbound_lost ? "inbound_lost" : "near_end_down";
                         });

// NCCL ignores what `test` and `progress` return, so the log is all that the user has.
TEST(OneSidedPeer, IsLoggedWhenItDiesThoughNobodyAsks) {
  Child target([](Channel& parent) {
    const RmaPair group(parent, 1);
    const Segment segment(group, 8, nullptr);
    parent.signal();
    await_death();
  });
  const LogCapture log;
  const RmaPair group(target, 0);
  const Segment segment(group, 8, nullptr);
  target.await_signal();
  EXPECT_FALSE(group.has_failed());
  target.kill();
  await("a warning", [&] {
    group.progress();
    return !log.warnings(format("pid {}", target.pid())).empty();
  });
  await("the group to fail", [&] { return group.has_failed(); });
}

TEST(OneSidedPeer, ThatNeverJoinsEndsTheSetUp) {
  const Seconds limit = allowance(Seconds(1));
  const Environment settings{{"WEFT_PEER_TIMEOUT", setting_of(limit)}};
  // It listens and answers pings, and never calls `connect`.
  Child absent([](Channel& parent) {
    const RmaGroup group(abi::newest_rma, 1, [&](const NetHandle& own) -> std::vector<NetHandle> {
      parent.swap(own);
      await_death();
    });
  });
  const LogCapture log;
  const auto start = Clock::now();
  EXPECT_EQ(status_of([&] { const RmaPair group(absent, 0); }), Status::remote_error);
  EXPECT_GT(since(start), limit);
  EXPECT_TRUE(warned_once(log, {"Rank 1", "WEFT_PEER_TIMEOUT"}));
  absent.kill();
}

// NCCL reaches the registrations of a second device communicator with no barrier before them.
TEST(OneSidedPeer, ThatRegistersLateIsAwaitedForAsLongAsItAnswers) {
  const Seconds limit = allowance(Seconds(1));
  const Environment settings{{"WEFT_PEER_TIMEOUT", setting_of(limit)}};
  Child late([&](Channel& parent) {
    const RmaPair group(parent, 1);
    sleep_for(2 * limit);
    const Segment segment(group, 8, nullptr);
    parent.signal();
    await_death();
  });
  const LogCapture log;
  const RmaPair group(late, 0);
  const Segment segment(group, 8, nullptr);
  late.await_signal();
  late.freeze();
  EXPECT_EQ(status_of([&] { const Segment next(group, 8, nullptr); }), Status::remote_error);
  EXPECT_FALSE(log.warnings("is silent").empty());
  late.kill();
}

// NCCL waits for no request before it deregisters a window and closes the group.
TEST(OneSidedSource, WithdrawnAtOnceStillDeliversItsPuts) {
  constexpr size_t part = MiB;
  constexpr size_t parts = 24;
  const Data data = random_data(parts * part, 1);
  Child target([&](Channel& parent) {
    const RmaPair group(parent, 1);
    Segment memory(group, data.size(), nullptr);
    Segment signals(group, 8, nullptr);
    await("the signals", [&] { return signals.word(0) == parts + 1; });
    memory.expect(0, data);
    memory.verify();
  });
  const RmaPair group(target, 0);
  Segment memory(group, data.size(), nullptr);
  const Segment signals(group, 8, nullptr);
  memory.write(0, data);
  for (size_t at = 0; at < data.size(); at += part) {
    group.put(memory.at(at), memory.at(at), part, 1, {signals.at(0)});
  }
  memory.deregister();
  memory.write(0, Data(data.size()));
  group.put({}, {}, 0, 1, {signals.at(0)});  // this one meets the closing of the group
}

TEST(OneSidedSource, WithdrawnFromAStuckPutFailsItAndSendsNothingNew) {
  constexpr size_t size = 48 * MiB;
  constexpr uint8_t before = 1;
  constexpr uint8_t after = 2;
  Child target([&](Channel& parent) {
    const RmaPair group(parent, 1);
    Segment memory(group, size, nullptr);
    Segment signals(group, 8, nullptr);
    parent.signal();
    parent.await_signal();
    repeat_for(Seconds(0.3), [&] { group.progress(); });
    EXPECT_EQ(signals.word(0), 0U);
    memory.deregister();
    EXPECT_EQ(std::ranges::count(memory.read(0, size), after), 0);
    parent.signal();
  });
  const LogCapture log;
  const RmaPair group(target, 0);
  Segment memory(group, size, nullptr);
  const Segment signals(group, 8, nullptr);
  memory.write(0, Data(size, before));
  target.await_signal();

  target.freeze();
  void* request = group.put(memory.at(0), memory.at(0), size, 1, {signals.at(0)});
  memory.deregister();
  memory.write(0, Data(size, after));
  target.thaw();
  EXPECT_NE(status_of([&] { group.wait(request); }), Status::success);
  EXPECT_FALSE(log.warnings("registered").empty());
  target.meet();
}

}  // namespace
}  // namespace weft::test
