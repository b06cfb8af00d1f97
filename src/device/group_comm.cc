#include "device/group_comm.h"

#include "base/log.h"

namespace weft {
namespace {

using onesided::Channel;
using onesided::Operation;
using onesided::Segment;

// How long a deregistration waits with nothing getting further. It covers a failover.
constexpr Time time_to_move = 3s;

constinit std::atomic<uint32_t> last_serial = 0;

// While it lives the peer is pinged, and fails if it stays silent.
class AwaitedPeer {
 public:
  explicit AwaitedPeer(Peer& peer) : peer_(peer) { peer_.await(Wait::connect); }
  AwaitedPeer(const AwaitedPeer&) = delete;
  ~AwaitedPeer() { peer_.stop_awaiting(Wait::connect); }

 private:
  Peer& peer_;
};

}  // namespace

GroupComm::GroupComm(Device& device, PrivateGpuQueues& gpu_queues, std::span<void* const> handles,
                     uint32_t rank, uint64_t listener, const volatile uint32_t* abort_flag)
    : device_(device),
      gpu_queues_(gpu_queues),
      abort_flag_(abort_flag),
      batching_(device.stack().rails.tuning().frames_are_costly, handles.size()) {
  Lock lock(device_.mutex());
  Stack& stack = device_.stack();
  stack.groups.push_back(group_.emplace(rank, handles.size(), ++last_serial));
  try {
    const auto admit = [&] {
      const auto found = stack.group_listeners.find(listener);
      if (found == stack.group_listeners.end()) {
        throw Error(Status::invalid_argument, "The listener is not open, or is another table's");
      }
      group_->admit(found->second);
    };
    if (!stack.group_listeners.contains(listener)) admit();
    for (const void* bytes : handles) {
      const Handle handle = read_handle(bytes, plan().rails.front().provider);
      group_->add_rank(device_.peer_at(handle), handle.listener);
    }
    // NCCL has just gathered the handles, so a rank that stays away has failed.
    await_ranks(lock, "join the group", device_.settings().peer_timeout,
                [&] { return admit(), group_->missing_rank(); });
  } catch (...) {
    close(lock);
    throw;
  }
}

GroupComm::~GroupComm() {
  Lock lock(device_.mutex());
  withdraw(lock, group_->own_segments());
  wait_while_moving(lock, [&] { return !group_->has_operations(); });
  close(lock);
}

void GroupComm::close(Lock& lock) {
  group_->leave();
  device_.wait(lock, [&] { return !group_->has_operations(); });
  lock.unlock();
  agent_.reset();
  lock.lock();
  for (Channel* channel : group_->channels()) {
    device_.deliver(lock, channel->peer(), [&] { return channel->has_delivered(); });
  }
  group_.reset();
}

void GroupComm::leave_gpu() {
  if (agent_) agent_->leave_gpu();
}

// `timeout` applies even to a rank that answers pings, unless it is zero.
void GroupComm::await_ranks(Lock& lock, const char* what, Time timeout,
                            const std::function<const Channel*()>& missing) {
  const Settings& settings = device_.settings();
  const Time start = device_.now();
  bool reported = false;
  std::optional<AwaitedPeer> awaited;
  device_.wait(lock, [&] {
    const Channel* late = missing();
    if (late == nullptr) return true;
    awaited.emplace(late->peer());
    if (abort_flag_ != nullptr && __atomic_load_n(abort_flag_, __ATOMIC_RELAXED) != 0) {
      throw Error(Status::remote_error, "The communicator was aborted before rank {}, {}, could {}",
                  late->rank(), late->peer().identity().text(), what);
    }
    const Time waited = device_.now() - start;
    const auto exceeds = [&](Time limit) { return limit > Time{} && waited > limit; };
    if (exceeds(timeout)) {
      throw Error(Status::remote_error, "Rank {}, {}, did not {} within {} s (WEFT_PEER_TIMEOUT)",
                  late->rank(), late->peer().identity().text(), what, waited / 1s);
    }
    if (exceeds(settings.stall_report) && !std::exchange(reported, true)) {
      log::warn("Waiting for {} s for rank {}, {}, to {}", waited / 1s, late->rank(),
                late->peer().identity().text(), what);
    }
    return false;
  });
}

// ---- Segments

onesided::LocalPart GroupComm::prepare(const SegmentRequest& request) {
  onesided::LocalPart part{request.data, request.size, request.allocation.has_value(),
                           request.never_reset};
  if (request.allocation) {
    if (!agent_) {
      agent_ = std::make_unique<GpuAgent>(device_, *group_, *request.allocation, gpu_queues_);
    }
    if (request.allocation->gpu != agent_->stage().gpu()) {
      throw Error(Status::invalid_usage,
                  "The segment is on GPU {}, and the group's others on GPU {}",
                  request.allocation->gpu, agent_->stage().gpu());
    }
    part.mapping = agent_->stage().map(request.data, request.size);
  }
  if (request.direct) {
    RegionRequest wish = *request.direct;
    wish.writable = wish.readable = true;
    Lock lock(device_.mutex());
    device_.while_registering(lock, [&] {
      part.region = std::make_unique<Region>(device_.stack().rails.registrar(), wish);
    });
  }
  return part;
}

uint64_t GroupComm::register_segment(const std::function<SegmentRequest()>& describe) {
  std::optional<onesided::LocalPart> part;
  std::exception_ptr failure;
  try {
    part = prepare(describe());
  } catch (const std::exception&) {
    failure = std::current_exception();
  }
  Lock lock(device_.mutex());
  Segment* const segment = &group_->add_segment(std::move(part));
  try {
    // A rank may be compiling, or loading a checkpoint. It has time for as long as it answers.
    await_ranks(lock, "register its part of a segment", Time{},
                [&] { return group_->missing_rank(*segment); });
  } catch (const Error&) {
    withdraw(lock, {&segment, 1});
    std::rethrow_exception(failure ? failure : std::current_exception());
  }
  return group_->finish_segment(*segment);
}

void GroupComm::deregister_segment(uint64_t handle) {
  Lock lock(device_.mutex());
  Segment* const segment = &group_->segment_of(handle);
  withdraw(lock, {&segment, 1});
}

void GroupComm::wait_while_moving(Lock& lock, const std::function<bool()>& over) {
  uint64_t events = 0;
  do {
    events = group_->events();
  } while (!device_.wait(lock, over, time_to_move) && group_->events() != events);
}

void GroupComm::withdraw(Lock& lock, std::span<Segment* const> segments) {
  const auto all = [&](auto holds) {
    return std::ranges::all_of(segments,
                               [&](Segment* segment) { return (*group_.*holds)(*segment); });
  };
  for (Segment* segment : segments) group_->withdraw(*segment);
  wait_while_moving(lock, [&] { return all(&onesided::Group::is_released); });
  std::vector<DrainingLinks> draining;
  for (Segment* segment : segments) {
    std::ranges::move(group_->revoke(*segment), std::back_inserter(draining));
  }
  device_.wait(lock, [&] {
    return std::ranges::all_of(draining, &DrainingLinks::drained) &&
           all(&onesided::Group::may_remove);
  });
  std::vector<onesided::LocalPart> parts;
  parts.reserve(segments.size());
  for (Segment* segment : segments) parts.push_back(group_->remove(*segment));
  device_.while_registering(lock, [&] { parts.clear(); });
}

// ---- The data path

Operation& GroupComm::put(onesided::TransferRequest request) {
  const Lock lock = device_.lock_promptly();
  device_.note_call();
  request.more |= batching_.holds_back(request.size);
  Operation& operation = group_->put(request);
  batching_.on_started(operation);
  return operation;
}

Operation& GroupComm::get(const onesided::TransferRequest& request) {
  const Lock lock = device_.lock_promptly();
  device_.note_call();
  Operation& operation = group_->get(request);
  batching_.on_started(operation);
  return operation;
}

Operation& GroupComm::flush() {
  const Lock lock = device_.lock_promptly();
  Operation& operation = group_->flush();
  batching_.on_started(operation);
  return operation;
}

void GroupComm::send() {
  group_->advance();
  device_.stack().peers.send_due();
  group_->advance();  // for what was waiting to be sent
}

Status GroupComm::test(Operation& operation, bool& done) {
  if (!group_->has_result(operation) && !batching_.should_work_for(operation)) {
    return Status::success;
  }
  if (!device_.mutex().try_lock_for(test_patience)) return Status::success;
  const Lock lock(device_.mutex(), std::adopt_lock);
  device_.note_call();
  if (!operation.over) {
    batching_.on_work(&operation);
    send();
  }
  if (!operation.over && device_.stack().peers.poll()) send();
  return group_->retire_if_over(operation, done);
}

void GroupComm::progress() {
  const Lock lock(device_.mutex(), std::try_to_lock);
  if (!lock) return;
  device_.note_call();
  if (!batching_.should_progress()) return;
  batching_.on_work();
  send();
  if (device_.stack().peers.poll()) send();
}

bool GroupComm::has_lost_a_rank() {
  const Lock lock(device_.mutex());
  return group_->has_lost_a_rank();
}

}  // namespace weft
