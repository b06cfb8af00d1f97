// Carries out a group's GpuWork, by copies on a private stream: data where the NIC cannot reach the
// GPU, and signals always. A whole batch shares one copy each way and one wait.
#pragma once

#include <map>

#include "base/pages.h"
#include "host/gpu_context.h"
#include "onesided/operation.h"

namespace weft {

// Only the GPU agent calls `perform`, and without the device's lock. Its pinned buffers are made
// beforehand, since pinning may wait for a running kernel.
class GpuStage {
 public:
  explicit GpuStage(const GpuAllocation& allocation);

  int gpu() const { return context_.gpu(); }
  // Null where the CPU cannot, or should not, be given a way to the memory.
  std::unique_ptr<GpuMapping> map(void* data, size_t size) const;

  // The copies of its reads stay valid until the next call.
  void perform(onesided::GpuWork& work);
  // After that has thrown: waits for the copies that it had begun, if the driver still can.
  void await_rest() const;

 private:
  using Signal = onesided::GpuWork::Signal;

  void start_reads(std::span<onesided::GpuWork::Read> reads);
  void start_writes(const onesided::GpuWork& work);
  void apply(std::span<const Signal> signals);
  void add(const Signal& signal);
  void synchronize();

  GpuContext context_;
  Pages pages_;
  PinnedPages pinned_;
  GpuStream stream_;
  bool stream_busy_ = false;
  const std::unique_ptr<GdrCopy> gdrcopy_;
  std::vector<GpuCopy> copies_;
  std::map<std::byte*, uint64_t*> words_;  // the pinned copies of those that were read
};

}  // namespace weft
