// A set of ranks that reach into one another's segments. Nothing here waits: each step that takes
// time has a call that begins it, and one that says whether it is over.
#pragma once

#include <optional>

#include "onesided/channels.h"

namespace weft::onesided {

// A byte in a segment, as the caller names it.
struct Reference {
  uint64_t handle = 0;
  uint64_t offset = 0;
};

struct TransferRequest {
  uint32_t rank = 0;
  Reference local;
  Reference remote;
  uint64_t size = 0;
  std::optional<Reference> signal;
  uint64_t value = 0;
  bool more = false;  // a hint: another operation for this rank is about to follow
};

// The device's lock guards it. Calls that are given bad input throw.
class Group : public Hook<> {
 public:
  // `serial` keeps its handles apart from those of other groups.
  Group(uint32_t rank, uint32_t ranks, uint32_t serial);
  // No link or GPU agent may have anything of it any more.
  ~Group();

  // Joining. Every rank is added, in order.
  void add_rank(Peer& peer, uint64_t listener);
  void admit(std::vector<Applicant>& applicants);
  // A rank that has yet to join, if there is one. Throws if it never will.
  const Channel* missing_rank() const;

  // Registration. Every rank does it, in the same order; one that has no `part` says so.
  Segment& add_segment(std::optional<LocalPart> part);
  // A rank that has yet to announce its part, if there is one. Throws if the segment has failed.
  const Channel* missing_rank(Segment& segment) const;
  uint64_t finish_segment(Segment& segment) const;
  Segment& segment_of(uint64_t handle);
  std::vector<Segment*> own_segments();

  // Deregistration. What has begun may finish, and `is_released` says when it has. After that, or
  // instead, `revoke` gives the links that have to drain. Then the segment can be removed.
  void withdraw(Segment& segment);
  bool is_released(const Segment& segment) const;
  std::vector<DrainingLinks> revoke(Segment& segment);
  bool may_remove(const Segment& segment) const;
  LocalPart remove(Segment& segment);
  // It grows whenever anything gets further.
  uint64_t events() const { return state_.events; }

  Operation& put(const TransferRequest& request) { return start(Operation::Kind::put, request); }
  Operation& get(const TransferRequest& request) { return start(Operation::Kind::get, request); }
  // It ends once what all earlier gets have brought, from any rank, is visible.
  Operation& flush();
  // Issues what has been started, as far as there is room.
  void advance();
  // An operation that has ended well is freed. One that has failed stays, since NCCL may ignore the
  // result and test it again.
  Status retire_if_over(Operation& operation, bool& done);
  // Whether that has anything to report. It alone may be called without the lock.
  bool has_result(const Operation& operation) const { return operation.over || gpu_work_failed_; }

  // For the GPU agent, which takes one batch at a time. `work` is empty when it is passed in.
  void call_for_gpu_work(std::function<void()> call) { state_.on_gpu_work = std::move(call); }
  bool has_gpu_work() const { return !state_.gpu_work.empty(); }
  void take_gpu_work(GpuWork& work);
  void finish_gpu_work(GpuWork& work) noexcept;
  // Fails the group with the exception that is being handled.
  void fail_on_exception() noexcept;
  // Warns of a batch that takes too long, then fails the group, and in the end the process.
  void watch_gpu_work(Time now, const Settings& settings);
  // A region through which the NICs' writes to the GPU can be flushed, if they can make any.
  Region* gpu_region();

  bool has_operations() const;
  bool has_lost_a_rank() const;
  void fail(Status status, const std::string& cause);
  void leave();
  const std::vector<Channel*>& channels() const { return channels_; }

 private:
  Operation& start(Operation::Kind kind, const TransferRequest& request);
  Place resolve(Reference reference, uint64_t size, const Channel* holder, const char* what);

  const uint32_t rank_;
  const uint32_t serial_;
  GroupState state_;
  std::vector<Channel*> channels_;  // by rank
  uint64_t batches_taken_ = 0;
  uint64_t batches_finished_ = 0;
  uint64_t watched_batch_ = 0;
  Time watched_since_{};
  bool stall_reported_ = false;
  bool stall_failed_ = false;
  std::atomic<bool> gpu_work_failed_ =
      false;                           // so an operation that the agent has may never be over
  uint64_t last_batch_with_gone_ = 0;  // the last that may name a segment which has been revoked
};

}  // namespace weft::onesided
