// Bad input gives an error and a log line, and writes nothing.
#include "onesided/fixture.h"

namespace weft::test {
namespace {

class OneSidedMisuse : public OneSidedTest {
 protected:
  static constexpr size_t size = 128 * KiB;

  void SetUp() override {
    OneSidedTest::SetUp();
    if (IsSkipped()) return;
    source_ = &segment(size);
    target_ = &segment(size);
    source_->write(0, random_data(size, rank()));
    barrier();
  }

  template <class Step>
  void expect_refusal(const char* what, Step step) {
    SCOPED_TRACE(what);
    EXPECT_NE(status_of(step), Status::success);
    EXPECT_FALSE(log_.warnings().empty());
    log_.clear();
  }

  // As a put, a put with a signal, and a get.
  void expect_transfers_refused(const char* what, Place from, Place to, size_t bytes,
                                RmaRoute route) {
    const Signal signal{target_->at(0)};
    expect_refusal(what, [&] { group().wait(group().put(from, to, bytes, route)); });
    expect_refusal(what, [&] { group().wait(group().put(from, to, bytes, route, signal)); });
    if (!group().can_get()) return;
    expect_refusal(what, [&] { group().wait(group().get(from, to, bytes, route)); });
  }

  void expect_nothing_written() {
    settle();
    source_->verify();
    target_->verify();
  }

  Segment* source_ = nullptr;
  Segment* target_ = nullptr;
};

TEST_P(OneSidedMisuse, RangeOutsideASegment) {
  const Place from = source_->at(0);
  const Place to = target_->at(0);
  expect_transfers_refused("too long", from, to, size + 1, next());
  expect_transfers_refused("source's end", source_->at(size - 7), to, 8, next());
  expect_transfers_refused("target's end", from, target_->at(size - 7), 8, next());
  expect_transfers_refused("source wraps", source_->at(UINT64_MAX - 3), to, 8, next());
  expect_transfers_refused("target wraps", from, target_->at(UINT64_MAX - 3), 8, next());
  expect_transfers_refused("size wraps", source_->at(8), target_->at(8), SIZE_MAX - 3, next());
  expect_nothing_written();
}

TEST_P(OneSidedMisuse, BadSignal) {
  const auto expect_signal_refused = [&](const char* what, Signal signal) {
    expect_refusal(what, [&] {
      group().wait(group().put(source_->at(0), target_->at(64), 64, next(), signal));
    });
  };
  expect_signal_refused("past the end", {target_->at(size)});
  expect_signal_refused("wraps", {target_->at(UINT64_MAX - 7)});
  expect_signal_refused("not aligned", {target_->at(4)});
  expect_signal_refused("no segment", {});
  expect_signal_refused("no such operation", {target_->at(0), 3, 1});
  expect_nothing_written();
}

TEST_P(OneSidedMisuse, RankOutsideTheGroup) {
  for (const int outsider : {ranks(), -1}) {
    expect_transfers_refused("rank", source_->at(0), target_->at(0), 8, outsider);
  }
  expect_nothing_written();
}

TEST_P(OneSidedMisuse, UnknownContext) {
  if (group().version() == 11) GTEST_SKIP() << "this table has no contexts";
  for (const int queue : {RmaGroup::queues, -1}) {
    expect_transfers_refused("context", source_->at(0), target_->at(0), 8, {next(), queue});
  }
  expect_nothing_written();
}

TEST_P(OneSidedMisuse, SegmentDeregisteredEverywhere) {
  Segment& gone = segment(size);
  gone.deregister();
  Segment& newer = segment(size);  // which the stale handle must not come to mean
  expect_transfers_refused("target", source_->at(0), gone.at(0), size, next());
  expect_transfers_refused("source", gone.at(0), target_->at(0), size, next());
  expect_transfers_refused("null", source_->at(0), {}, size, next());
  expect_nothing_written();
  gone.verify();
  newer.verify();
}

TEST_P(OneSidedMisuse, SegmentDeregisteredAtTheTargetAlone) {
  Segment& signals = segment(sizeof(uint64_t));
  if (!sender()) target_->deregister();
  barrier();
  if (sender()) {
    expect_refusal("put", [&] {
      group().wait(group().put(source_->at(0), target_->at(0), size, next(), {signals.at(0)}));
    });
  }
  barrier();
  log_.clear();
  target_->verify();
  signals.verify();
}

// On a machine without a GPU, this is any attempt to register GPU memory.
TEST_P(OneSidedMisuse, HostMemoryLabelledAsGpuMemory) {
  Data memory(size);
  expect_refusal("on all ranks",
                 [&] { group().register_segment(memory.data(), size, abi::ptr_cuda); });
  const int type = rank() == 0 ? abi::ptr_cuda : abi::ptr_host;
  expect_refusal("on one rank", [&] { group().register_segment(memory.data(), size, type); });
  segment(size);
  expect_nothing_written();
}

FOR_EVERY_ONE_SIDED_TABLE(OneSidedMisuse);

}  // namespace
}  // namespace weft::test
