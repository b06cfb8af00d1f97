#include "device/gpu_agent.h"

#include <poll.h>

#include "host/thread.h"

namespace weft {
namespace {

constexpr Time spin = 1ms;  // after its last work, before it sleeps

}  // namespace

GpuAgent::GpuAgent(Device& device, onesided::Group& group, const GpuAllocation& allocation,
                   PrivateGpuQueues& private_queues)
    : device_(device),
      group_(group),
      stage_(allocation, private_queues),
      thread_(start_thread("weft-agent", [this] { run(); })) {
  const Device::Lock lock(device_.mutex());
  group_.call_for_gpu_work([this] {
    has_work_ = true;
    wakeup_.wake_if_asleep();
  });
}

GpuAgent::~GpuAgent() {
  stopping_ = true;
  wakeup_.wake();
  thread_.join();
  const Device::Lock lock(device_.mutex());
  group_.call_for_gpu_work([] {});
}

void GpuAgent::run() {
  auto last_work = SteadyClock::now();
  while (!stopping_) {
    if (has_work_.exchange(false)) {
      work();
      last_work = SteadyClock::now();
    } else if (SteadyClock::now() - last_work < spin) {
      std::this_thread::yield();
    } else {
      wakeup_.set_asleep(true);
      pollfd source{wakeup_.descriptor(), POLLIN, 0};
      if (!has_work_ && poll(&source, 1, -1) > 0) wakeup_.reset();
      wakeup_.set_asleep(false);
    }
  }
}

// An exception here would end the user's process, so each one fails the group instead.
void GpuAgent::work() noexcept {
  Device::Lock lock = device_.lock_promptly();
  if (!group_.has_gpu_work()) return;
  group_.take_gpu_work(work_);
  perform(lock);
  group_.finish_gpu_work(work_);
  try {
    group_.advance();
    device_.stack().peers.send_all();
    group_.advance();
  } catch (...) {
    group_.fail_on_exception();
  }
}

void GpuAgent::perform(Device::Lock& lock) {
  try {
    if (has_left_gpu_) {
      return group_.fail(Status::system_error,
                         "One-sided transfers have ended, as the process is exiting");
    }
    flush(lock);
    lock.unlock();
    stage_.perform(work_);
    lock = device_.lock_promptly();
  } catch (...) {
    leave_gpu();  // or the signals that are queued would vouch for data that was not written
    if (lock) lock.unlock();
    stage_.await_rest();
    lock.lock();
    group_.fail_on_exception();
  }
}

// What a NIC has written must be visible to kernels before the signals that follow it.
void GpuAgent::flush(Device::Lock& lock) {
  Region* region = work_.written_rails != 0 ? group_.gpu_region() : nullptr;
  if (region == nullptr || !device_.settings().flush) return;
  GpuFlush reads;
  device_.stack().rails.flusher().start(reads, *region, region->request().memory.data,
                                        work_.written_rails);
  device_.wait(lock, [&] { return reads.done(); });
  if (!reads.failure().empty()) throw Error(Status::system_error, "{}", reads.failure());
}

}  // namespace weft
