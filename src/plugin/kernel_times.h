// Whether NCCL is asked for the GPU's time stamps, which is one bit of a mask for the whole
// process. Stamps give NCCL's proxy thread work for every operation, and a CUDA graph a host node
// for each, so they are asked for only with WEFT_KERNEL_TIMES.
//
// NCCL pairs a stamp with its operation by counting on the host and on the GPU, and the two counts
// can part. If the host then looks for a stamp that was never written, the proxy thread waits for
// ever, and ncclCommDestroy with it. So the bit is set before the first operation or never, and it
// is not cleared once a CUDA graph holds an operation that writes stamps.
#pragma once

#include <atomic>

#include "report/operation_log.h"

namespace weft {

// Any thread may call it, and none of the calls waits.
class KernelTimes {
 public:
  // Before the process's first communicator. Table version 4 does not show captures.
  void start(int* mask, bool wanted, bool shows_captures);
  // Sets the mask for each communicator, and says what its log can rely on.
  void admit(CommunicatorReport& communicator) const;

  void note_capture(OperationLog& log);
  bool has_seen_graphs() const { return must_stay_; }
  // The calling thread begins a group, which a single call is too.
  void note_group() const;
  void note_broadcast(OperationLog& log, int root);

 private:
  void write_mask() const;
  void turn_off();

  int* mask_ = nullptr;
  std::atomic<bool> on_ = false;
  std::atomic<bool> must_stay_ = false;
  bool shows_captures_ = false;
};

}  // namespace weft
