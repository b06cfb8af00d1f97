// Whether NCCL is asked for the GPU's time stamps, which is one bit of a mask for the whole
// process.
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
  void admit(CommunicatorReport& communicator, int hosts);

  void note_capture(OperationLog& log);
  // The calling thread begins a group, which a single call is too.
  static void note_group();
  void note_broadcast(OperationLog& log, int root);
  void note_launch(const OperationLog& log, const Call& call, Time now);

 private:
  void write_mask() const;
  void turn_off();

  int* mask_ = nullptr;
  std::atomic<bool> on_ = false;
  std::atomic<bool> must_stay_ = false;
  std::atomic<bool> spans_hosts_ = false;
  bool shows_captures_ = false;
};

}  // namespace weft
