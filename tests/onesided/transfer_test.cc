// Puts, gets and signals. A target makes no call: it only looks at its memory.
#include <array>

#include "onesided/fixture.h"

namespace weft::test {
namespace {

class OneSided : public OneSidedTest {
 protected:
  static constexpr size_t bulk = 8 * MiB;

  static Data data_of(int owner, int number = 0, size_t size = bulk) {
    return random_data(size, number * ranks() + owner);
  }

  // Two segments, whose first halves hold this rank's data 0 and 1.
  std::array<Segment*, 2> two_segments() {
    const std::array both = {&segment(2 * bulk), &segment(2 * bulk)};
    for (const int i : {0, 1}) both[i]->write(0, data_of(rank(), i));
    barrier();
    return both;
  }
};

TEST_P(OneSided, PutFromHost) {
  const auto targets = two_segments();
  Segment& host = host_segment(bulk);
  host.write(0, data_of(rank(), 2));
  for (Segment* target : targets)
    group().wait(group().put(host.at(0), target->at(bulk), bulk, next()));
  settle();
  for (Segment* target : targets) {
    target->expect(bulk, data_of(previous(), 2));
    target->verify();
  }
  host.verify();
}

TEST_P(OneSided, GetToHost) {
  if (!group().can_get()) GTEST_SKIP() << "this table has no get";
  const auto sources = two_segments();
  Segment& host = host_segment(bulk);
  for (const int i : {0, 1}) {
    group().wait(group().get(sources[i]->at(0), host.at(0), bulk, next()));
    group().flush(host.at(0).segment);
    host.expect(0, data_of(next(), i));
    host.verify();
  }
}

TEST_P(OneSided, CrossedPuts) {
  const auto both = two_segments();
  group().wait({group().put(both[0]->at(0), both[1]->at(bulk), bulk, next()),
                group().put(both[1]->at(0), both[0]->at(bulk), bulk, next())});
  settle();
  for (const int i : {0, 1}) {
    both[i]->expect(bulk, data_of(previous(), 1 - i));
    both[i]->verify();
  }
}

TEST_P(OneSided, CrossedGets) {
  if (!group().can_get()) GTEST_SKIP() << "this table has no get";
  const auto both = two_segments();
  group().wait({group().get(both[0]->at(0), both[1]->at(bulk), bulk, next()),
                group().get(both[1]->at(0), both[0]->at(bulk), bulk, next())});
  group().flush(both[0]->at(0).segment);
  for (const int i : {0, 1}) {
    both[i]->expect(bulk, data_of(next(), 1 - i));
    both[i]->verify();
  }
}

// NCCL's flush names its own rank, and a segment that the gets do not touch.
TEST_P(OneSided, AFlushCoversTheGetsFromEveryRank) {
  if (!group().can_get()) GTEST_SKIP() << "this table has no get";
  constexpr size_t size = 2 * MiB;
  Segment& source = segment(size);
  Segment& target = segment(size * ranks());
  const Segment& signals = segment(sizeof(uint64_t));
  source.write(0, data_of(rank(), 0, size));
  for (int from = 0; from < ranks(); ++from) target.expect(from * size, data_of(from, 0, size));
  barrier();
  std::vector<void*> requests;
  requests.reserve(ranks());
  for (int from = 0; from < ranks(); ++from) {
    requests.push_back(group().get(source.at(0), target.at(from * size), size, {from, from, true}));
  }
  group().flush(signals.at(0).segment);
  target.verify();
  group().wait(requests);
}

TEST_P(OneSided, OddSizesAndOffsetsToEveryRank) {
  constexpr size_t slot = 600 * KiB;
  Segment& source = segment(slot);
  Segment& target = segment(slot * ranks());
  Segment& signals = segment(sizeof(uint64_t));
  uint64_t signalled = 0;
  for (const size_t size : {size_t{0}, size_t{1}, size_t{127}, 16 * KiB + 1, 512 * KiB + 3}) {
    source.write(5, data_of(rank(), 0, size));
    barrier();
    for (int to = 0; to < ranks(); ++to) {  // itself too
      const Place end_of_slot = target.at((rank() + 1) * slot - size);
      group().wait(group().put(source.at(5), end_of_slot, size, to, {signals.at(0)}));
    }
    signalled += ranks();
    await("every rank's signal", [&] { return signals.word(0) == signalled; });
    for (int from = 0; from < ranks(); ++from) {
      target.expect((from + 1) * slot - size, data_of(from, 0, size));
    }
    target.verify();
  }
}

// The signal rides on a tiny put, which would overtake the large ones before it if it could.
TEST_P(OneSided, SignalShowsOnlyAfterEveryEarlierPut) {
  constexpr size_t part = 256 * KiB;
  constexpr size_t size = 4 * part + 8;
  Segment& source = segment(size);
  Segment& target = segment(size);
  Segment& signals = segment(sizeof(uint64_t));
  for (int round = 1; round <= 8; ++round) {
    if (sender()) source.write(0, data_of(0, round, size));
    if (!sender()) target.expect(0, data_of(0, round, size));
    barrier();
    if (sender()) {
      std::vector<void*> requests;
      for (size_t at = 0; at < 4 * part; at += part) {
        requests.push_back(group().put(source.at(at), target.at(at), part, next()));
      }
      requests.push_back(
          group().put(source.at(4 * part), target.at(4 * part), 8, next(), {signals.at(0)}));
      group().wait(std::vector(requests.rbegin(), requests.rend()));
    } else {
      await("the signal", [&] { return signals.word(0) == static_cast<uint64_t>(round); });
      target.verify();
    }
  }
}

// NCCL never tries a request again, so none of these may be refused.
TEST_P(OneSided, AFullQueueOfSignalsFromEveryRankAddsUp) {
  constexpr uint64_t large = 0x1'0000'0003;
  Segment& signals = segment(2 * sizeof(uint64_t));
  const uint64_t each = static_cast<uint64_t>(group().depth() / 2) * ranks();
  for (int pass = 0; pass < 2; ++pass) {
    signals.write(0, Data(signals.size()));  // a kernel resets a signal with a plain store
    barrier();
    std::vector<void*> requests;
    for (int to = 0; to < ranks(); ++to) {
      for (int i = 0; i < group().depth() / 2; ++i) {
        requests.push_back(
            group().put({}, {}, 0, to, {signals.at(0), abi::signal_increment, large}));
        requests.push_back(group().put({}, {}, 0, to, {signals.at(8), abi::signal_add, large}));
      }
    }
    group().wait(requests);
    await("the sums", [&] { return signals.word(0) == each && signals.word(8) == each * large; });
  }
}

TEST_P(OneSided, LeavesTheCurrentDeviceAsItWas) {
  if (gpu() == nullptr) GTEST_SKIP() << "host memory has no device";
  const GpuDriver& driver = gpu()->driver();
  const auto current = [&] {
    int device = -1;
    return driver.calls().current_gpu(&device) == 0 ? device : -1;
  };
  const auto expect_unchanged_by_use = [&] {
    const int before = current();
    Segment& memory = segment(64 * KiB);
    EXPECT_EQ(current(), before);
    group().wait(group().put(memory.at(0), memory.at(32 * KiB), 32 * KiB, next()));
    settle();
    barrier();
    memory.deregister();
    EXPECT_EQ(current(), before);
  };
  expect_unchanged_by_use();  // with none current
  const GpuContext other(driver, (gpu()->gpu() + 1) % static_cast<int>(driver.gpus().size()));
  const GpuContext::Scope scope(other);
  expect_unchanged_by_use();
}

FOR_EVERY_ONE_SIDED_TABLE(OneSided);

}  // namespace
}  // namespace weft::test
