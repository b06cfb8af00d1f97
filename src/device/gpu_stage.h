// Carries out a group's GpuWork, by copies on a private stream: data where the NIC cannot reach the
// GPU, and signals always. A whole batch shares its calls of the driver and one wait.
#pragma once

#include <map>

#include "device/gpu_writer.h"

namespace weft {

// Only the GPU agent calls `perform`, and without the device's lock.
class GpuStage {
 public:
  GpuStage(const GpuAllocation& allocation, PrivateGpuQueues& private_queues);
  GpuStage(const GpuStage&) = delete;
  ~GpuStage();

  int gpu() const { return context_.gpu(); }
  // Null where the CPU cannot, or should not, be given a way to the memory.
  std::unique_ptr<GpuMapping> map(void* data, size_t size) const;

  // The copies of its reads stay valid until the next call.
  void perform(onesided::GpuWork& work);
  // After that has thrown: waits for the copies that it had begun, if the driver still can.
  void await_rest() const noexcept;

 private:
  using Signal = onesided::GpuWork::Signal;

  void choose_queue(const onesided::GpuWork& work);
  void start_reads(std::span<onesided::GpuWork::Read> reads);
  void apply(std::span<const Signal> signals);
  void add(const Signal& signal);
  void start_stores();
  void synchronize();

  GpuContext context_;
  PrivateGpuQueues& private_queues_;
  // It serves if there is no private queue. It is made beforehand, since pinning memory in the
  // program's context may wait for a running kernel.
  GpuQueue shared_queue_;
  GpuQueue* queue_ = &shared_queue_;
  bool queue_chosen_ = false;
  bool stream_busy_ = false;
  const std::unique_ptr<GdrCopy> gdrcopy_;
  GpuWriter writer_;
  std::vector<GpuCopy> copies_;
  std::vector<GpuStore> stores_;           // that have yet to be given to the stream
  std::map<std::byte*, uint64_t*> words_;  // the pinned copies of those that were read
};

}  // namespace weft
