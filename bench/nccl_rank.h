// One rank's communicator and buffers, and the check of its results.
#pragma once

#include "base/pages.h"
#include "dispatch.h"
#include "host/gpu_context.h"
#include "inputs.h"
#include "meter.h"

namespace weft::bench {

// Well short of CUDA's launch queue, which blocks the other ranks' launches when it is full.
inline constexpr double longest_batch = 100;

// The driver and its GPUs, of which there is at least one.
struct Gpus {
  // Throws the reason why there is no GPU.
  static Gpus find();

  GpuDriver driver;
  std::vector<Gpu> all;
};

// Made and used by one thread. It is left to the end of the process: freeing GPU memory waits for
// every kernel, and another rank's may be waiting for us.
class NcclRank {
 public:
  NcclRank(const MeterOptions& options, unsigned rank, const std::string& nccl,
           const GpuDriver& driver, int gpu, const Inputs& inputs);

  const Nccl& nccl() const { return nccl_; }

  void join(const Nccl::UniqueId& id);
  // Every rank calls this at once, before it runs a dispatch.
  void open_dispatch();
  void clear_output(Point point);
  // Returns when the GPU has done them all.
  void run(Point point, unsigned repeats);
  // Checks every element of the last operation's output.
  void verify(Point point);

 private:
  void enqueue(Point point);
  void exchange(size_t offset, size_t count, unsigned to, unsigned from);
  // The output from `start` on must be `count` words of the source, from `first_input` on.
  void expect(const uint32_t* output, size_t start, size_t count, Inputs::Source source,
              size_t first_input);
  // Calls `step` with each piece of `count` words that fits the window, and with its place.
  template <class Step>
  void in_pieces(size_t count, Step step);
  void copy(decltype(&GpuCalls::copy_to_gpu) call, void* target, const void* source, size_t count);
  void synchronize() const;

  uint32_t* input() const { return static_cast<uint32_t*>(input_.data()); }
  uint32_t* output() const { return static_cast<uint32_t*>(output_.data()); }
  size_t shift() const;
  int type() const { return inputs_.is_bf16() ? Nccl::bfloat16 : Nccl::uint32; }
  size_t elements(size_t words) const { return inputs_.is_bf16() ? 2 * words : words; }

  unsigned rank_;
  unsigned ranks_;
  size_t capacity_;  // of the input and the output, in words
  const Inputs& inputs_;
  Nccl nccl_;
  GpuContext context_;
  GpuContext::Scope scope_;  // NCCL takes the thread's current GPU
  GpuBuffer input_;
  GpuBuffer output_;
  Pages window_;  // host memory through which both are reached
  PinnedPages pinned_;
  void* comm_ = nullptr;
  void* stream_ = nullptr;
  std::unique_ptr<Dispatch> dispatch_;
  size_t operations_ = 0;
};

}  // namespace weft::bench
