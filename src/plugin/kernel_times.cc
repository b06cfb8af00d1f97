#include "plugin/kernel_times.h"

#include "report/communicators.h"
#include "weft/abi/profiler.h"

namespace weft {
namespace {

// The calling thread's latest in its present group.
struct Broadcast {
  const OperationLog* log = nullptr;
  int root = 0;
};
constinit thread_local Broadcast last_broadcast;

}  // namespace

void KernelTimes::start(int* mask, bool wanted, bool shows_captures) {
  mask_ = mask;
  on_ = wanted;
  must_stay_ = false;
  shows_captures_ = shows_captures;
}

void KernelTimes::admit(CommunicatorReport& communicator) const {
  write_mask();
  communicator.timed = on_;
  communicator.numbered = on_ || shows_captures_ || communicator.hosts == 1;
}

// Without stamps, a replay is shown only to the ranks that use the network in it.
void KernelTimes::note_capture(OperationLog& log) {
  must_stay_ = true;
  log.note_capture();
  if (!on_) log.distrust_numbers();
}

void KernelTimes::note_group() const {
  if (on_) last_broadcast = {};
}

// Newer releases fuse a group's broadcasts from several roots into work that the GPU counts, the
// host does not, and nobody stamps. The next operation would wait for that stamp.
void KernelTimes::note_broadcast(OperationLog& log, int root) {
  if (!on_) return;
  if (last_broadcast.log == &log && last_broadcast.root != root) {
    log.distrust_times();
    turn_off();
  }
  last_broadcast = {&log, root};
}

void KernelTimes::write_mask() const {
  const int bits = abi::event_collective | abi::event_p2p | (on_ ? abi::event_kernel_channel : 0);
  std::atomic_ref(*mask_).store(bits, std::memory_order_relaxed);
}

void KernelTimes::turn_off() {
  if (must_stay_ || !on_.exchange(false)) return;
  write_mask();
  for (size_t place = 0; log_at(place) != nullptr; ++place) log_at(place)->distrust_times();
}

}  // namespace weft
