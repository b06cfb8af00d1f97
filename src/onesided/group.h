// A set of ranks that reach into one another's segments.
//
// A thread of its own, the agent, does the work at both ends, so that the target of an operation
// makes no call. It sleeps when there is none. One lock guards the group; the agent may call the
// GPU's driver under it, so it is never held by a thread that also holds a device's.
#pragma once

#include <functional>
#include <thread>

#include "onesided/member.h"

namespace weft::onesided {

// A byte in a segment, as the caller names it.
struct Reference {
  uint64_t handle = 0;
  uint64_t offset = 0;
};

struct Transfer {
  uint32_t rank = 0;
  Reference local;
  Reference remote;
  uint64_t size = 0;
  std::optional<Reference> signal;
  uint64_t value = 0;
  bool more = false;  // a hint: another operation for this rank is about to follow
};

class Group {
 public:
  // Every rank calls this at once. `listener` is the one whose handle is `handles[rank]`.
  Group(Device& device, std::span<void* const> handles, uint32_t rank, uint64_t listener);
  ~Group();

  const DevicePlan& plan() const { return device_.plan(); }

  // Every rank calls this, in the same order. It fails on all if `describe` throws on any.
  uint64_t register_segment(const std::function<SegmentRequest()>& describe);
  void deregister_segment(uint64_t handle);

  Operation& put(const Transfer& transfer);
  Operation& get(const Transfer& transfer);
  // Ends once what all earlier gets have brought, from any rank, is visible.
  Operation& flush();
  // True, once, for an operation that has ended well.
  bool test(Operation& operation);

  // Shortens the agent's wait, where the caller polls anyway.
  void progress() { device_.poll(); }
  // Whether a rank has been lost, as opposed to having left.
  bool has_lost_a_rank();

  // Lets the agent end, without waiting for it.
  void stop();

 private:
  using Lock = std::unique_lock<PoliteMutex>;

  // What each rank has said about one segment.
  struct Round {
    std::vector<uint64_t> sizes;
    std::vector<bool> heard;
    std::optional<uint32_t> failed_rank;
  };

  void join(std::span<void* const> handles, uint64_t listener);
  void close();
  Round& round(uint64_t index);
  void await_round(Lock& lock, uint64_t index);
  void withdraw_segment(Lock& lock, uint64_t index);
  Place resolve(Reference reference, uint64_t size, uint32_t rank, const char* what);
  Member& member_for(const Transfer& transfer);
  Operation& begin(Member& member);

  void run();
  bool work();
  void give_up_on(Member& member);
  bool read_mail();
  void on_notice(const Mailbox::Notice& mail);

  Device& device_;
  const std::shared_ptr<Mailbox> mailbox_;
  const uint32_t rank_;
  const uint64_t serial_;  // the high bits of its handles

  PoliteMutex mutex_;
  Segments segments_;
  Receiver* holder_ = nullptr;
  std::deque<Member> members_;
  List<Member> busy_;
  std::vector<Receiver*> accepted_;  // and not yet known to be a member's
  std::vector<Mailbox::Notice> mail_;
  uint64_t last_index_ = 0;
  std::map<uint64_t, Round> rounds_;
  Pool<Operation> operation_pool_{1 << 20};
  List<Operation> operations_;
  bool lost_a_rank_ = false;

  std::atomic<bool> stopping_ = false;
  std::thread agent_;
};

}  // namespace weft::onesided
