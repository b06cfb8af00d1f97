// Every collective, and the patterns that programs build from grouped sends and receives.
#include <algorithm>
#include <cmath>
#include <deque>

#include "nccl/communicator.h"

namespace weft::test {
namespace {

class Operations : public SharedWorldTest {
 protected:
  static ncclComm_t comm() { return world().get(); }
  static cudaStream_t stream() { return world().stream(); }
  static int root() { return ranks() - 1; }

  static void run(ncclResult_t result) {
    check(result);
    world().wait();
  }

  // Runs `call(input, output)` out of place and in place. There, one buffer is as long as the
  // longer of the two, and the shorter is this rank's part of it.
  template <class Call>
  static void both_ways(const Values& input, const Values& result, Call call) {
    SCOPED_TRACE(format("{} elements in, {} out", input.size(), result.size()));
    const Array from(input);
    const Array to(result.size());
    run(call(from.at(), to.at()));
    to.expect(result);
    from.expect(input);

    const size_t input_at = input.size() < result.size() ? rank() * input.size() : 0;
    const size_t result_at = result.size() < input.size() ? rank() * result.size() : 0;
    Values whole(std::max(input.size(), result.size()), untouched);
    std::ranges::copy(input, whole.data() + input_at);
    const Array both(whole);
    run(call(both.at(input_at), both.at(result_at)));
    for (size_t i = 0; i < result.size(); ++i) {
      if (!std::isnan(result[i])) whole[result_at + i] = result[i];
    }
    both.expect(whole);
  }

  template <class Combine>
  static void reduce_with(ncclRedOp_t op, ncclDataType_t type, unsigned largest, Combine combine) {
    constexpr size_t count = 33'333;
    SCOPED_TRACE(format("type {}, operator {}", static_cast<int>(type), static_cast<int>(op)));
    Values result = random_values(count, 0, largest);
    for (int other = 1; other < ranks(); ++other) {
      std::ranges::transform(result, random_values(count, other, largest), result.begin(), combine);
    }
    const Array data(random_values(count, rank(), largest), type);
    run(ncclAllReduce(data.at(), data.at(), count, type, op, comm(), stream()));
    data.expect(result);
  }

  // Every rank sends `count(from, to)` elements to each rank for which that is not `nothing`.
  static constexpr size_t nothing = SIZE_MAX;
  template <class Count>
  static void exchange(Count count) {
    const auto message = [&](int from, int to) {
      return random_values(count(from, to) == nothing ? 0 : count(from, to), from * ranks() + to);
    };
    std::vector<Array> sent;
    std::vector<Array> received;
    for (int peer = 0; peer < ranks(); ++peer) {
      sent.emplace_back(message(rank(), peer));
      received.emplace_back(message(peer, rank()).size());
    }
    world().group([&] {
      for (int peer = 0; peer < ranks(); ++peer) {
        const size_t out = count(rank(), peer);
        const size_t in = count(peer, rank());
        if (out != nothing) world().send(sent[peer].at(), out, peer);
        if (in != nothing) world().receive(received[peer].at(), in, peer);
      }
    });
    for (int peer = 0; peer < ranks(); ++peer) received[peer].expect(message(peer, rank()));
  }

  template <class Talks>
  static void exchange_between(Talks talks) {
    for (const size_t count : counts) {
      SCOPED_TRACE(format("{} elements", count));
      exchange([&](int from, int to) { return talks(from, to) ? count : nothing; });
    }
  }
};

TEST_F(Operations, AllReduce) {
  for (const size_t count : counts) {
    both_ways(random_values(count, rank()), sum_over(ranks(), count), [&](void* in, void* out) {
      return ncclAllReduce(in, out, count, ncclInt32, ncclSum, comm(), stream());
    });
  }
}

TEST_F(Operations, AllGather) {
  for (const size_t count : counts) {
    Values all;
    for (int other = 0; other < ranks(); ++other) append(all, random_values(count, other));
    both_ways(random_values(count, rank()), all, [&](void* in, void* out) {
      return ncclAllGather(in, out, count, ncclInt32, comm(), stream());
    });
  }
}

TEST_F(Operations, ReduceScatter) {
  for (const size_t count : counts) {
    const Values own = part(sum_over(ranks(), count * ranks()), count * rank(), count);
    both_ways(random_values(count * ranks(), rank()), own, [&](void* in, void* out) {
      return ncclReduceScatter(in, out, count, ncclInt32, ncclSum, comm(), stream());
    });
  }
}

TEST_F(Operations, Broadcast) {
  for (const size_t count : counts) {
    both_ways(random_values(count, rank()), random_values(count, root()), [&](void* in, void* out) {
      return ncclBroadcast(in, out, count, ncclInt32, root(), comm(), stream());
    });
  }
}

TEST_F(Operations, Reduce) {
  for (const size_t count : counts) {
    const Values sum = rank() == root() ? sum_over(ranks(), count) : Values(count, untouched);
    both_ways(random_values(count, rank()), sum, [&](void* in, void* out) {
      return ncclReduce(in, out, count, ncclInt32, ncclSum, root(), comm(), stream());
    });
  }
}

// The inputs are small enough for the narrowest type to hold the results of up to six ranks.
TEST_F(Operations, TypesAndOperators) {
  for (const ncclDataType_t type :
       {ncclInt8, ncclUint8, ncclInt32, ncclUint32, ncclInt64, ncclUint64, ncclFloat16,
        ncclBfloat16, ncclFloat32, ncclFloat64}) {
    reduce_with(ncclSum, type, 21, std::plus());
    reduce_with(ncclProd, type, 2, std::multiplies());
    reduce_with(ncclMin, type, 127, std::ranges::min);
    reduce_with(ncclMax, type, 127, std::ranges::max);
  }
}

TEST_F(Operations, Average) {
  constexpr size_t count = 33'333;
  Values average = sum_over(ranks(), count);
  for (double& value : average) value /= ranks();  // stored as an integer, it is rounded down
  const Array data(random_values(count, rank()));
  run(ncclAllReduce(data.at(), data.at(), count, ncclInt32, ncclAvg, comm(), stream()));
  data.expect(average);
}

TEST_F(Operations, PremultipliedSum) {
  constexpr size_t count = 33'333;
  Values sum(count);
  for (int other = 0; other < ranks(); ++other) {
    const Values values = random_values(count, other);
    for (size_t i = 0; i < count; ++i) sum[i] += (other + 0.5) * values[i];
  }
  double factor = rank() + 0.5;
  ncclRedOp_t op = ncclSum;
  check(ncclRedOpCreatePreMulSum(&op, &factor, ncclFloat64, ncclScalarHostImmediate, comm()));
  const Array data(random_values(count, rank()), ncclFloat64);
  run(ncclAllReduce(data.at(), data.at(), count, ncclFloat64, op, comm(), stream()));
  data.expect(sum);
  check(ncclRedOpDestroy(op, comm()));
}

TEST_F(Operations, SendOneWay) {
  exchange_between([](int from, int to) { return from % 2 == 0 && to == from + 1; });
}

TEST_F(Operations, Scatter) {
  exchange_between([](int from, int) { return from == root(); });
}

TEST_F(Operations, Gather) {
  exchange_between([](int, int to) { return to == root(); });
}

TEST_F(Operations, AllToAll) {
  exchange_between([](int, int) { return true; });
}

TEST_F(Operations, AllToAllWithUnequalParts) {
  for (size_t turn = 0; turn < std::size(counts); ++turn) {
    exchange(
        [&](size_t from, size_t to) { return counts[(turn + from + 2 * to) % std::size(counts)]; });
  }
}

// NCCL fails if one channel has to send by LL to one peer and by Simple to another, as it would
// with a default of NCCL_ALLOC_P2P_NET_LL_BUFFERS=1.
TEST_F(Operations, AllToAllWithOneSmallPart) {
  for (int distance = 1; distance < ranks(); ++distance) {
    exchange(
        [&](int from, int to) -> size_t { return to == (from + distance) % ranks() ? 1 : 70'001; });
  }
}

TEST_F(Operations, ManyQueuedWithoutWaiting) {
  std::deque<Array> arrays;
  for (int i = 0; i < 20; ++i) arrays.emplace_back(random_values(counts[i % 4], rank() + i));
  for (int i = 0; i < 20; ++i) world().sum(arrays[i], arrays[i], counts[i % 4]);
  world().wait();
  for (int i = 0; i < 20; ++i) arrays[i].expect(sum_over(ranks(), counts[i % 4], i));
}

TEST_F(Operations, RegisteredBuffers) {
  constexpr size_t count = 1 << 20;
  const Array input(random_values(count, rank()), ncclInt32, Array::Allocator::nccl);
  const Array output(Values(count, untouched), ncclInt32, Array::Allocator::nccl);
  void* handles[2];
  check(ncclCommRegister(comm(), input.at(), count * sizeof(int32_t), &handles[0]));
  check(ncclCommRegister(comm(), output.at(), count * sizeof(int32_t), &handles[1]));

  world().sum(input, output, count);
  world().wait();
  output.expect(sum_over(ranks(), count));
  world().group([&] {
    world().send(input.at(), count, rank() ^ 1);
    world().receive(output.at(), count, rank() ^ 1);
  });
  output.expect(random_values(count, rank() ^ 1));

  for (void* handle : handles) check(ncclCommDeregister(comm(), handle));
  world().prove();
}

}  // namespace
}  // namespace weft::test
