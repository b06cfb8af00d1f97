// Copies the data of a batch of puts into GPU memory, in their order and in few calls.
//
// NVIDIA's driver makes a small copy to the GPU with the compute engine, for which a private
// context waits until the program's time slice is over: 2 ms on an H100, against 20 us. A copy of
// several rows takes a copy engine however small it is, so there small copies are made as rows.
#pragma once

#include "device/gpu_queue.h"
#include "onesided/gpu_work.h"

namespace weft {

class GpuWriter {
 public:
  // The pinned memory that it needs.
  static constexpr size_t room_size = 4 << 20;

  // The copies may still be running when it returns. `room` lies in the queue's pages.
  void start(const onesided::GpuWork& work, GpuQueue& queue, std::byte* room);

 private:
  // Writes that follow one another in a segment.
  struct Run {
    const onesided::Segment* segment;
    std::byte* target;
    size_t size;
  };

  void find_runs(const onesided::GpuWork& work);
  static size_t count_rows(std::span<const Run> runs);
  static void copy_as_halves(GpuStream& stream, const Run& run, std::byte* pinned);

  // These are kept to save allocations.
  std::vector<Run> runs_;
  std::vector<GpuCopy> copies_;
};

}  // namespace weft
