// Signals apply exactly once, and in order for each peer across all contexts.
#include <dlfcn.h>

#include "onesided/fixture.h"
#include "shim/shim.h"

namespace weft::test {
namespace {

class OneSidedSignals : public OneSidedTest {
 protected:
  static constexpr size_t word = sizeof(uint64_t);

  RmaRoute to_next(size_t context, bool more = false) const {
    return {next(), static_cast<int>(context % RmaGroup::queues), more};
  }

  // The calls that have given work to a stand-in driver. Empty where there is none.
  std::optional<uint64_t> driver_calls() const {
    if (gpu() == nullptr) return std::nullopt;
    void* count = dlsym(gpu()->driver().calls().library, "stand_in_stream_calls");
    if (count == nullptr) return std::nullopt;
    return reinterpret_cast<uint64_t (*)()>(count)();
  }

  // The calls of the driver that `start` costs this rank, until the word has reached `value`.
  template <class Start>
  uint64_t cost_of(Segment& signals, uint64_t value, Start start) {
    uint64_t not_counted = driver_calls().value_or(0);
    barrier();
    if (sender()) group().wait(start());
    if (!sender()) await("the signals", [&] { return ++not_counted, signals.word(0) == value; });
    barrier();
    return driver_calls().value_or(0) - not_counted;
  }

  // For each token, `add` gets the open requests, and a call that puts it with or without the hint.
  template <class Add>
  void expect_shared_copies(Add add) {
    if (!driver_calls() || shim::loaded()) GTEST_SKIP() << "this counts the copies of staging";
    constexpr size_t count = 128;
    constexpr size_t token = 7 * KiB;
    Segment& source = segment(count * token);
    Segment& target = segment(count * token);
    Segment& signals = segment(word);
    source.write(0, random_data(source.size(), 0));
    const uint64_t cost = cost_of(signals, 1, [&] {
      std::vector<void*> requests;
      for (size_t i = 0; i < count; ++i) {
        const size_t slot = i * 5 % count * token;
        add(requests, [&](bool more) {
          return group().put(source.at(slot), target.at(slot), token, to_next(i, more));
        });
      }
      requests.push_back(group().put({}, {}, 0, next(), {signals.at(0)}));
      return requests;
    });
    EXPECT_LE(cost, count / 4);
    if (!sender()) target.expect(0, random_data(source.size(), 0));
    target.verify();
  }
};

// DeepEP's barrier signals on context 0 alone, and takes that to speak for the puts of all.
TEST_P(OneSidedSignals, FollowThePutsOfEveryContext) {
  constexpr size_t rounds = 6;
  constexpr size_t slot = 8 * KiB;
  constexpr size_t round_size = RmaGroup::queues * slot;
  const auto size_of = [](size_t context) { return context % 3 == 0 ? 24 : 7 * KiB + context; };
  Segment& source = segment(rounds * round_size);
  Segment& target = segment(rounds * round_size);
  Segment& signals = segment(word);
  source.write(0, random_data(source.size(), rank()));
  const Data theirs = random_data(source.size(), previous());
  barrier();

  std::vector<void*> requests;
  for (size_t round = 0; round < rounds; ++round) {
    for (size_t context = 0; context < RmaGroup::queues; ++context) {
      const size_t at = round * round_size + context * slot;
      requests.push_back(group().put(source.at(at), target.at(at), size_of(context),
                                     to_next(context, round % 2 == 0)));
    }
    requests.push_back(group().put({}, {}, 0, to_next(0), {signals.at(0)}));
    await("the signal", [&] { return group().progress(), signals.word(0) > round; });
    const Data found = target.read(round * round_size, round_size);
    for (size_t context = 0; context < RmaGroup::queues; ++context) {
      const auto* expected = &theirs[round * round_size + context * slot];
      ASSERT_TRUE(std::equal(expected, expected + size_of(context), &found[context * slot]))
          << "round " << round << ", context " << context;
    }
  }
  group().wait(requests);
}

// Each turn adds to the first word and then to the second, so the second is never ahead.
TEST_P(OneSidedSignals, ToSeveralWordsShowInOrderAndOnce) {
  constexpr uint64_t turns = 400;
  constexpr size_t large = 64 * KiB;
  Segment& data = segment(2 * large);
  Segment& first = segment(word);
  Segment& second = segment(word, abi::segment_strict_order | abi::segment_never_reset);
  std::vector<void*> requests;
  const auto look = [&] {
    const uint64_t later = second.word(0);
    EXPECT_LE(later, first.word(0));
    return later >= turns || HasFailure();
  };
  for (uint64_t turn = 0; turn < turns; ++turn) {
    requests.push_back(group().put(data.at(0), data.at(large), turn % 16 == 0 ? large : 0,
                                   to_next(turn, turn % 3 != 0), {first.at(0)}));
    requests.push_back(group().put({}, {}, 0, to_next(turn + 50), {second.at(0)}));
    look();
  }
  await("the last signal", [&] { return group().progress(), look(); });
  group().wait(requests);
  settle();
  EXPECT_EQ(first.word(0), turns);
  EXPECT_EQ(second.word(0), turns);
}

// NCCL never tries a request again, so none of these may be refused.
TEST_P(OneSidedSignals, EveryContextTakesAFullQueue) {
  if (gpu() != nullptr && shim::loaded()) GTEST_SKIP() << "too many writes for an emulated NIC";
  const size_t count = size_t{RmaGroup::queues} * group().depth();
  Segment& source = segment(count * word);
  Segment& target = segment(count * word);
  Segment& signals = segment(word, abi::segment_never_reset);
  source.write(0, random_data(count * word, rank()));
  target.expect(0, random_data(count * word, previous()));
  barrier();
  std::vector<void*> requests(count);
  for (size_t i = 0; i < count; ++i) {
    requests[i] =
        group().put(source.at(i * word), target.at(i * word), word, to_next(i), {signals.at(0)});
  }
  group().wait(requests);
  await("the signals", [&] { return signals.word(0) == count; });
  target.verify();
}

// A run of hints may end without the operation that they promised.
TEST_P(OneSidedSignals, AreNotHeldBackForGoodByAHint) {
  Segment& signals = segment(word);
  group().wait(group().put({}, {}, 0, to_next(0, true), {signals.at(0)}));
  await("the signal", [&] { return signals.word(0) == 1; });
}

TEST_P(OneSidedSignals, ToOneWordShareTheirCallsOfTheDriver) {
  if (!driver_calls()) GTEST_SKIP() << "only a stand-in driver counts calls";
  constexpr uint64_t count = 256;
  Segment& signals = segment(word);
  const uint64_t cost = cost_of(signals, count, [&] {
    std::vector<void*> requests(count);
    for (size_t i = 0; i < count; ++i) {
      requests[i] = group().put({}, {}, 0, to_next(i, i + 1 < count), {signals.at(0)});
    }
    return requests;
  });
  EXPECT_LE(cost, count / 8);
}

TEST_P(OneSidedSignals, ToManyWordsShareTheirCallsOfTheDriver) {
  if (!driver_calls()) GTEST_SKIP() << "only a stand-in driver counts calls";
  constexpr uint64_t count = 256;
  Segment& signals = segment(count * word, abi::segment_never_reset);
  const uint64_t cost = cost_of(signals, 1, [&] {
    std::vector<void*> requests(count);
    for (size_t i = 0; i < count; ++i) {
      const size_t left = count - 1 - i;
      requests[i] = group().put({}, {}, 0, to_next(i, left > 0), {signals.at(left * word)});
    }
    return requests;
  });
  EXPECT_LE(cost, count / 8);
}

// What the word holds on the GPU plays no part in its next value.
TEST_P(OneSidedSignals, ThatAreNeverResetWaitForNoRead) {
  if (gpu() == nullptr) GTEST_SKIP() << "a word in host memory is simply added to";
  Segment& signals = segment(word, abi::segment_strict_order | abi::segment_never_reset);
  const auto one = [&] { return group().put({}, {}, 0, next(), {signals.at(0)}); };
  cost_of(signals, 1, one);
  signals.write(0, Data(word, 0x55));
  const uint64_t cost = cost_of(signals, 2, one);
  if (std::getenv("STAND_IN_GDRCOPY") != nullptr) {
    EXPECT_EQ(cost, 0U);
  }
}

TEST_P(OneSidedSignals, FollowManyPutsThatShareTheirCopies) {
  expect_shared_copies(
      [](std::vector<void*>& requests, auto put) { requests.push_back(put(true)); });
}

// Up to version 2.30, NCCL gives no hint, and takes one operation in each pass of its loop.
TEST_P(OneSidedSignals, FollowPutsThatComeOneInEachPassAndStillShareTheirCopies) {
  expect_shared_copies([&](std::vector<void*>& requests, auto put) {
    std::erase_if(requests, [&](void* request) { return group().test(request); });
    requests.push_back(put(false));
    group().progress();
    // Unless the put is held back, the GPU agent now has the time to copy it alone.
    sleep_for(Seconds(50e-6));
  });
}

// The older tables lack the hint, and are otherwise the same.
INSTANTIATE_TEST_SUITE_P(, OneSidedSignals,
                         testing::Combine(testing::Values(abi::newest_rma), testing::Bool()),
                         OneSidedTest::name_of);

}  // namespace
}  // namespace weft::test
