#include "plugin/kernel_times.h"

#include "report/communicators.h"
#include "weft/abi/profiler.h"

namespace weft {
namespace {

// On one host NCCL's proxy thread would otherwise sleep, so stamps cost the caller a wake-up for
// each collective. That shows where collectives follow each other this closely.
constexpr uint64_t burst = 1024;
constexpr Time closest_pace = 100us;

// What the calling thread has lately done.
struct Caller {
  const OperationLog* broadcasting = nullptr;  // in its present group
  int root = 0;
  const OperationLog* bursting = nullptr;
  Time burst_began{};
};
constinit thread_local Caller caller;

}  // namespace

void KernelTimes::start(int* mask, bool wanted, bool shows_captures) {
  mask_ = mask;
  on_ = wanted;
  must_stay_ = !shows_captures;
  spans_hosts_ = false;
  shows_captures_ = shows_captures;
}

void KernelTimes::admit(CommunicatorReport& communicator, int hosts) {
  if (hosts > 1) spans_hosts_ = true;
  write_mask();
  communicator.timed = on_;
  communicator.numbered = on_ || shows_captures_ || hosts == 1;
}

// Without stamps, a replay is shown only to the ranks that use the network in it.
void KernelTimes::note_capture(OperationLog& log) {
  must_stay_ = true;
  log.note_capture();
  if (!on_) log.distrust_numbers();
}

void KernelTimes::note_group() { caller.broadcasting = nullptr; }

// Newer releases fuse a group's broadcasts from several roots into work that the GPU counts, the
// host does not, and nobody stamps. The next operation would wait for that stamp.
void KernelTimes::note_broadcast(OperationLog& log, int root) {
  if (caller.broadcasting == &log && caller.root != root) {
    log.distrust_times();
    turn_off();
  }
  caller.broadcasting = &log;
  caller.root = root;
}

void KernelTimes::note_launch(const OperationLog& log, const Call& call, Time now) {
  if (call.is_p2p() || log.collectives() % burst != 0) return;
  const bool close = caller.bursting == &log && now - caller.burst_began < burst * closest_pace;
  if (close && !spans_hosts_) turn_off();
  caller.bursting = &log;
  caller.burst_began = now;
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
