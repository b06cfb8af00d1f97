// The thread that does a group's GPU work. A call to the GPU's driver can wait for the very kernel
// that is waiting for the network, so no thread that moves data may make one.
#pragma once

#include <thread>

#include "device/device.h"
#include "device/gpu_stage.h"

namespace weft {

// It takes the device's lock only to fetch a batch and to hand it back.
class GpuAgent {
 public:
  GpuAgent(Device& device, onesided::Group& group, const GpuAllocation& allocation,
           PrivateGpuQueues& private_queues);
  ~GpuAgent();

  const GpuStage& stage() const { return stage_; }
  // From now on it makes no call of the driver, and further work fails the group.
  void leave_gpu() { has_left_gpu_ = true; }

 private:
  void run();
  void work() noexcept;
  void perform(Device::Lock& lock);
  void flush(Device::Lock& lock);

  Device& device_;
  onesided::Group& group_;
  GpuStage stage_;
  onesided::GpuWork work_;
  Wakeup wakeup_;
  std::atomic<bool> has_work_ = false;
  std::atomic<bool> has_left_gpu_ = false;
  std::atomic<bool> stopping_ = false;
  std::thread thread_;
};

}  // namespace weft
