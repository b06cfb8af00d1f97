#include "nccl_rank.h"

#include <algorithm>

#include "base/status.h"

namespace weft::bench {
namespace {

constexpr size_t window_count = 1 << 20;
constexpr unsigned stream_non_blocking = 1;

// Each operation reads from a little further on, so that data left by an earlier one is wrong.
// The period has no factor in common with NCCL's eight slots.
constexpr size_t shift_count = 128;
constexpr size_t shift_period = 7;

size_t buffer_count(size_t bytes, unsigned ranks) {
  return std::max<size_t>(bytes / sizeof(uint32_t), ranks);
}

}  // namespace

Gpus Gpus::find() {
  try {
    const GpuDriver driver = GpuDriver::load();
    Gpus gpus{driver, driver.gpus()};
    if (gpus.all.empty()) throw Error(Status::cuda_error, "{} shows none", driver.version());
    return gpus;
  } catch (const Error& error) {
    throw Error(error.status(), "no GPU: {}", error.what());
  }
}

template <class Step>
void NcclRank::in_pieces(size_t count, Step step) {
  auto* window = reinterpret_cast<uint32_t*>(window_.data());
  for (size_t done = 0; done < count; done += window_count) {
    step(std::span(window, std::min(window_count, count - done)), done);
  }
}

NcclRank::NcclRank(const MeterOptions& options, unsigned rank, const std::string& nccl,
                   const GpuDriver& driver, int gpu, const Inputs& inputs)
    : rank_(rank),
      ranks_(options.ranks),
      capacity_(buffer_count(options.largest_bytes, ranks_) + shift_count * shift_period),
      inputs_(inputs),
      nccl_(nccl),
      context_(driver, gpu),
      scope_(context_),
      input_(context_, capacity_ * sizeof(uint32_t)),
      output_(context_, capacity_ * sizeof(uint32_t)),
      window_(window_count * sizeof(uint32_t)),
      pinned_(context_, window_.data(), window_.size()) {
  driver.must(&GpuCalls::create_stream, &stream_, stream_non_blocking);
  in_pieces(capacity_, [&](std::span<uint32_t> piece, size_t at) {
    inputs_.fill(piece, rank_, at);
    copy(&GpuCalls::copy_to_gpu, input() + at, piece.data(), piece.size());
  });
}

void NcclRank::copy(decltype(&GpuCalls::copy_to_gpu) call, void* target, const void* source,
                    size_t count) {
  context_.driver().must(call, target, source, count * sizeof(uint32_t), stream_);
  synchronize();
}

void NcclRank::synchronize() const { context_.driver().must(&GpuCalls::await_stream, stream_); }

void NcclRank::join(const Nccl::UniqueId& id) {
  nccl_.init_rank(&comm_, static_cast<int>(ranks_), id, static_cast<int>(rank_));
}

void NcclRank::open_dispatch() {
  if (!dispatch_) dispatch_ = make_dispatch(nccl_, comm_, stream_, {input(), capacity_});
}

void NcclRank::clear_output(Point point) {
  if (point.op == Op::dispatch) dispatch_->clear_output();
  in_pieces(buffer_count(point.bytes, ranks_), [&](std::span<uint32_t> piece, size_t at) {
    if (at == 0) std::ranges::fill(piece, 0);
    copy(&GpuCalls::copy_to_gpu, output() + at, piece.data(), piece.size());
  });
}

void NcclRank::run(Point point, unsigned repeats) {
  for (unsigned i = 0; i < repeats; ++i) enqueue(point);
  synchronize();
}

size_t NcclRank::shift() const { return operations_ % shift_period * shift_count; }

void NcclRank::enqueue(Point point) {
  ++operations_;
  const uint32_t* from = input() + shift();
  const size_t count = point.count(ranks_);
  switch (point.op) {
    case Op::all_reduce:
      nccl_.all_reduce(from, output(), elements(count), type(), Nccl::sum, comm_, stream_);
      break;
    case Op::all_gather:
      nccl_.all_gather(from, output(), elements(count), type(), comm_, stream_);
      break;
    case Op::reduce_scatter:
      nccl_.reduce_scatter(from, output(), elements(count), type(), Nccl::sum, comm_, stream_);
      break;
    case Op::all_to_all:
      nccl_.group_start();
      for (unsigned peer = 0; peer < ranks_; ++peer) exchange(peer * count, count, peer, peer);
      nccl_.group_end();
      break;
    case Op::send_receive:
      nccl_.group_start();
      exchange(0, count, (rank_ + 1) % ranks_, (rank_ + ranks_ - 1) % ranks_);
      nccl_.group_end();
      break;
    case Op::dispatch: dispatch_->enqueue(shift(), count); break;
  }
}

void NcclRank::exchange(size_t offset, size_t count, unsigned to, unsigned from) {
  nccl_.send(input() + shift() + offset, elements(count), type(), static_cast<int>(to), comm_,
             stream_);
  nccl_.receive(output() + offset, elements(count), type(), static_cast<int>(from), comm_, stream_);
}

void NcclRank::verify(Point point) {
  const size_t count = point.count(ranks_);
  const size_t own_part = rank_ * count;
  const uint32_t* result = point.op == Op::dispatch ? dispatch_->output() : output();
  switch (point.op) {
    case Op::all_reduce: expect(result, 0, count, std::nullopt, 0); break;
    case Op::reduce_scatter: expect(result, 0, count, std::nullopt, own_part); break;
    case Op::send_receive: expect(result, 0, count, (rank_ + ranks_ - 1) % ranks_, 0); break;
    case Op::all_gather:
    case Op::all_to_all:
    case Op::dispatch:
      for (unsigned peer = 0; peer < ranks_; ++peer) {
        expect(result, peer * count, count, peer, point.op == Op::all_gather ? 0 : own_part);
      }
  }
}

void NcclRank::expect(const uint32_t* output, size_t start, size_t count, Inputs::Source source,
                      size_t first_input) {
  in_pieces(count, [&](std::span<uint32_t> piece, size_t at) {
    copy(&GpuCalls::copy_to_host, piece.data(), output + start + at, piece.size());
    if (const auto wrong = inputs_.find_wrong(piece, source, shift() + first_input + at)) {
      throw Error(Status::internal_error, "wrong result on rank {}: word {} is {:#x}", rank_,
                  start + at + *wrong, piece[*wrong]);
    }
  });
}

}  // namespace weft::bench
