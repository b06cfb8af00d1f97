// What an operation costs the NIC, counted on the software EFA device at both ends together.
#include "onesided/segment.h"
#include "softefa/softefa.h"
#include "support/child.h"

namespace weft::test {
namespace {

enum class Kind { put, put_with_signal, get };

class OneSidedCost : public testing::TestWithParam<size_t> {
 protected:
  static constexpr size_t count = 512;
  static constexpr size_t run = 32;

  struct Cost {
    double requests;
    double doorbells;
  };

  // For each operation, when NCCL starts them in runs.
  static Cost cost_of(Kind kind, size_t size) {
    Child target([&](Channel& parent) { parent.tell(play(parent, 1, kind, size)); });
    const Cost ours = play(target, 0, kind, size);
    const Cost theirs = target.hear<Cost>();
    const Cost both{ours.requests + theirs.requests, ours.doorbells + theirs.doorbells};
    std::printf("# %.2f requests and %.2f doorbells\n", both.requests, both.doorbells);
    return both;
  }

 private:
  static Cost play(Channel& other, int rank, Kind kind, size_t size) {
    const RmaPair group(other, rank);
    Segment source(group, run * size, nullptr);
    Segment target(group, run * size, nullptr);
    Segment signals(group, 2 * sizeof(uint64_t), nullptr);
    source.write(0, random_data(source.size(), rank));
    const auto start = [&](size_t i) {
      const Place from = source.at(i * size);
      const Place to = target.at(i * size);
      const RmaRoute route(1, 0, i + 1 < run);
      if (kind == Kind::get) return group.get(from, to, size, route);
      if (kind == Kind::put) return group.put(from, to, size, route);
      return group.put(from, to, size, route, {signals.at(8)});
    };

    softefa::Counts before{};
    for (const uint64_t pass : {1, 2}) {  // the first opens the links
      before = softefa::control().counts();
      other.meet();
      for (size_t done = 0; rank == 0 && done < count; done += run) {
        std::vector<void*> requests(run);
        for (size_t i = 0; i < run; ++i) requests[i] = start(i);
        group.wait(requests);
      }
      if (rank == 0) group.wait(group.put({}, {}, 0, 1, {signals.at(0)}));
      if (rank == 1) await("the end", [&] { return group.progress(), signals.word(0) == pass; });
      other.meet();
    }
    const softefa::Counts after = softefa::control().counts();
    if (rank == (kind == Kind::get ? 0 : 1)) target.expect(0, random_data(source.size(), 1 - rank));
    target.verify();
    return {1.0 * (after.requests() - before.requests()) / count,
            1.0 * (after.doorbells - before.doorbells) / count};
  }
};

// What goes beyond whole numbers is the confirmations, which a run shares.
TEST_P(OneSidedCost, APutIsOneRequestAndARunSharesDoorbells) {
  const Cost cost = cost_of(Kind::put, GetParam());
  EXPECT_LE(cost.requests, 1.2);
  EXPECT_LE(cost.doorbells, 0.5);
}

TEST_P(OneSidedCost, APutWithASignalIsAtMostTwo) {
  EXPECT_LE(cost_of(Kind::put_with_signal, GetParam()).requests, 2);
}

TEST_P(OneSidedCost, AGetIsOneRequest) { EXPECT_LE(cost_of(Kind::get, GetParam()).requests, 1.2); }

INSTANTIATE_TEST_SUITE_P(, OneSidedCost, testing::Values(64, 7 * KiB),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace weft::test
