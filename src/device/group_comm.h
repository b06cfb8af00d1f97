// A one-sided group as NCCL's calls reach it. It adds the lock, the waiting and the GPU agent to an
// onesided::Group.
#pragma once

#include "device/gpu_agent.h"
#include "device/put_batching.h"

namespace weft {

// What to register. `direct` is empty for GPU memory that the NIC cannot reach.
struct SegmentRequest {
  std::byte* data;
  size_t size;
  std::optional<GpuAllocation> allocation;
  std::optional<RegionRequest> direct;
  bool never_reset = false;  // nothing but signals changes its words
};

// Any thread may call it, though only one at a time may register.
class GroupComm {
 public:
  // Every rank calls this at once. `listener` is the one whose handle is `handles[rank]`.
  // NCCL sets `abort_flag`, if there is one, to end a wait for the other ranks.
  GroupComm(Device& device, PrivateGpuQueues& gpu_queues, std::span<void* const> handles,
            uint32_t rank, uint64_t listener, const volatile uint32_t* abort_flag);
  // What was started is delivered first, unless it is stuck.
  ~GroupComm();

  const DevicePlan& plan() const { return device_.plan(); }

  // Every rank calls this, in the same order. It fails on all if `describe` throws on any.
  uint64_t register_segment(const std::function<SegmentRequest()>& describe);
  void deregister_segment(uint64_t handle);

  // Operations leave in `test` or `progress`, at the time that PutBatching chooses.
  onesided::Operation& put(onesided::TransferRequest request);
  onesided::Operation& get(const onesided::TransferRequest& request);
  onesided::Operation& flush();
  Status test(onesided::Operation& operation, bool& done);
  void progress();
  // As opposed to a rank that has left.
  bool has_lost_a_rank();

  // For a process that is exiting: as in GpuAgent.
  void leave_gpu();

 private:
  using Lock = Device::Lock;

  void await_ranks(Lock& lock, const char* what, Time timeout,
                   const std::function<const onesided::Channel*()>& missing);
  onesided::LocalPart prepare(const SegmentRequest& request);
  void wait_while_moving(Lock& lock, const std::function<bool()>& over);
  void withdraw(Lock& lock, std::span<onesided::Segment* const> segments);
  void close(Lock& lock);
  void send();

  Device& device_;
  PrivateGpuQueues& gpu_queues_;
  const volatile uint32_t* const abort_flag_;
  std::optional<onesided::Group> group_;
  std::unique_ptr<GpuAgent> agent_;  // from the first segment on a GPU
  PutBatching batching_;
};

}  // namespace weft
