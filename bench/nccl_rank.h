// One rank's communicator and buffers, and the check of its results.
#pragma once

#include <cstdint>

#include "dispatch.h"

namespace weft::bench {

void check_cuda(cudaError_t result);

// Used by one thread. What it holds is left to the end of the process: freeing GPU memory waits
// for every kernel, and another rank's may be waiting for us.
class NcclRank {
 public:
  // No two may be made at once.
  NcclRank(const MeterOptions& options, unsigned rank);

  const NcclCopy& nccl() const { return nccl_; }

  void join(const ncclUniqueId& id);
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
  // The output from `start` on must be `count` inputs from `first_input` on, summed over the ranks
  // whose weights make up `weight`.
  void expect(const uint32_t* output, size_t start, size_t count, uint32_t weight,
              size_t first_input);
  size_t shift() const;

  unsigned rank_;
  unsigned ranks_;
  size_t capacity_;  // of the input and the output, in elements
  NcclCopy nccl_;
  ncclComm_t comm_ = nullptr;
  cudaStream_t stream_ = nullptr;
  uint32_t* input_ = nullptr;
  uint32_t* output_ = nullptr;
  uint32_t* window_ = nullptr;  // pinned host memory through which both are reached
  std::unique_ptr<Dispatch> dispatch_;
  size_t operations_ = 0;
};

}  // namespace weft::bench
