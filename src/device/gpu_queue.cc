#include "device/gpu_queue.h"

#include "base/log.h"
#include "base/status.h"

namespace weft {

GpuQueue* PrivateGpuQueues::take(int gpu, size_t size) {
  if (gpu_driver()->vendor() != GpuVendor::nvidia) return nullptr;  // HIP has no contexts
  const std::lock_guard lock(mutex_);
  OnGpu& on = gpus_[gpu];
  for (Entry& entry : on.entries) {
    if (!std::exchange(entry.taken, true)) return &entry.queue;
  }
  if (on.failed) return nullptr;
  try {
    if (!on.context) on.context.emplace(*gpu_driver(), gpu, GpuContext::Private{});
    return &on.entries.emplace_back(*on.context, size).queue;
  } catch (const Error& error) {
    on.failed = true;
    log::warn(
        "One-sided transfers get no context of their own on GPU {}, which may be full or in an "
        "exclusive mode: {}. They copy in the program's, where its own work can hold them up",
        gpu, error.what());
    return nullptr;
  }
}

void PrivateGpuQueues::give_back(GpuQueue& queue) {
  const std::lock_guard lock(mutex_);
  for (Entry& entry : gpus_.at(queue.context.gpu()).entries) {
    if (&entry.queue == &queue) entry.taken = false;
  }
}

}  // namespace weft
