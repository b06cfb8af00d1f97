#include "nccl_rank.h"

#include <algorithm>

#include "base/status.h"

namespace weft::bench {
namespace {

constexpr size_t window_count = 1 << 20;

// Each operation reads from a little further on, so that data left by an earlier one is wrong.
// The period has no factor in common with NCCL's eight slots.
constexpr size_t shift_count = 128;
constexpr size_t shift_period = 7;

// Input `i` of a rank is `weight_of(rank) * (i + 1)`. Any sum of ranks has the same form, and an
// odd weight makes all elements differ.
constexpr uint32_t weight_of(unsigned rank) { return 0x9e3779b1U * (2 * rank + 1); }
constexpr uint32_t weight_of_all(unsigned ranks) { return weight_of(0) * ranks * ranks; }
constexpr uint32_t value(uint32_t weight, size_t i) {
  return weight * static_cast<uint32_t>(i + 1);
}

size_t buffer_count(size_t bytes, unsigned ranks) {
  return std::max<size_t>(bytes / sizeof(uint32_t), ranks);
}

}  // namespace

void check_cuda(cudaError_t result) {
  if (result != cudaSuccess)
    throw Error(Status::cuda_error, "CUDA: {}", cudaGetErrorString(result));
}

NcclRank::NcclRank(const MeterOptions& options, unsigned rank)
    : rank_(rank),
      ranks_(options.ranks),
      capacity_(buffer_count(options.largest_bytes, ranks_) + shift_count * shift_period),
      nccl_(options, rank) {
  check_cuda(cudaStreamCreateWithFlags(&stream_, cudaStreamNonBlocking));
  check_cuda(cudaMalloc(&input_, capacity_ * sizeof(uint32_t)));
  check_cuda(cudaMalloc(&output_, capacity_ * sizeof(uint32_t)));
  check_cuda(cudaMallocHost(&window_, window_count * sizeof(uint32_t)));
  for (size_t done = 0; done < capacity_; done += window_count) {
    const size_t part = std::min(window_count, capacity_ - done);
    for (size_t i = 0; i < part; ++i) window_[i] = value(weight_of(rank), done + i);
    check_cuda(cudaMemcpy(input_ + done, window_, part * sizeof(uint32_t), cudaMemcpyDefault));
  }
}

void NcclRank::join(const ncclUniqueId& id) {
  nccl_.check(
      nccl_.ncclCommInitRank(&comm_, static_cast<int>(ranks_), id, static_cast<int>(rank_)));
}

void NcclRank::open_dispatch() {
  if (!dispatch_) dispatch_ = make_dispatch(nccl_, comm_, stream_, {input_, capacity_});
}

void NcclRank::clear_output(Point point) {
  if (point.op == Op::dispatch) dispatch_->clear_output();
  const size_t count = buffer_count(point.bytes, ranks_);
  check_cuda(cudaMemsetAsync(output_, 0, count * sizeof(uint32_t), stream_));
  check_cuda(cudaStreamSynchronize(stream_));
}

void NcclRank::run(Point point, unsigned repeats) {
  for (unsigned i = 0; i < repeats; ++i) enqueue(point);
  check_cuda(cudaStreamSynchronize(stream_));
}

size_t NcclRank::shift() const { return operations_ % shift_period * shift_count; }

void NcclRank::enqueue(Point point) {
  ++operations_;
  const uint32_t* input = input_ + shift();
  const size_t count = point.count(ranks_);
  switch (point.op) {
    case Op::all_reduce:
      nccl_.check(nccl_.ncclAllReduce(input, output_, count, ncclUint32, ncclSum, comm_, stream_));
      break;
    case Op::all_gather:
      nccl_.check(nccl_.ncclAllGather(input, output_, count, ncclUint32, comm_, stream_));
      break;
    case Op::reduce_scatter:
      nccl_.check(
          nccl_.ncclReduceScatter(input, output_, count, ncclUint32, ncclSum, comm_, stream_));
      break;
    case Op::all_to_all:
      nccl_.check(nccl_.ncclGroupStart());
      for (unsigned peer = 0; peer < ranks_; ++peer) exchange(peer * count, count, peer, peer);
      nccl_.check(nccl_.ncclGroupEnd());
      break;
    case Op::send_receive:
      nccl_.check(nccl_.ncclGroupStart());
      exchange(0, count, (rank_ + 1) % ranks_, (rank_ + ranks_ - 1) % ranks_);
      nccl_.check(nccl_.ncclGroupEnd());
      break;
    case Op::dispatch: dispatch_->enqueue(shift(), count); break;
  }
}

void NcclRank::exchange(size_t offset, size_t count, unsigned to, unsigned from) {
  const uint32_t* input = input_ + shift() + offset;
  uint32_t* output = output_ + offset;
  nccl_.check(nccl_.ncclSend(input, count, ncclUint32, static_cast<int>(to), comm_, stream_));
  nccl_.check(nccl_.ncclRecv(output, count, ncclUint32, static_cast<int>(from), comm_, stream_));
}

void NcclRank::verify(Point point) {
  const size_t count = point.count(ranks_);
  const size_t own_part = rank_ * count;
  const uint32_t* output = point.op == Op::dispatch ? dispatch_->output() : output_;
  switch (point.op) {
    case Op::all_reduce: expect(output, 0, count, weight_of_all(ranks_), 0); break;
    case Op::reduce_scatter: expect(output, 0, count, weight_of_all(ranks_), own_part); break;
    case Op::send_receive:
      expect(output, 0, count, weight_of((rank_ + ranks_ - 1) % ranks_), 0);
      break;
    case Op::all_gather:
    case Op::all_to_all:
    case Op::dispatch:
      for (unsigned peer = 0; peer < ranks_; ++peer) {
        expect(output, peer * count, count, weight_of(peer),
               point.op == Op::all_gather ? 0 : own_part);
      }
  }
}

void NcclRank::expect(const uint32_t* output, size_t start, size_t count, uint32_t weight,
                      size_t first_input) {
  for (size_t done = 0; done < count; done += window_count) {
    const size_t part = std::min(window_count, count - done);
    check_cuda(cudaMemcpyAsync(window_, output + start + done, part * sizeof(uint32_t),
                               cudaMemcpyDefault, stream_));
    check_cuda(cudaStreamSynchronize(stream_));
    uint32_t expected = value(weight, shift() + first_input + done);
    for (size_t i = 0; i < part; ++i, expected += weight) {
      if (window_[i] == expected) continue;
      throw Error(Status::internal_error, "wrong result on rank {}: element {} is {:#x}, not {:#x}",
                  rank_, start + done + i, window_[i], expected);
    }
  }
}

}  // namespace weft::bench
