#include "onesided/group.h"

#include <algorithm>

#include "base/log.h"

namespace weft::onesided {
namespace {

constexpr unsigned index_bits = 32;

std::string stall_text(Time waited) {
  return format(
      "One-sided transfers have waited for {} s for the GPU's driver. Their copies may be queued "
      "behind the kernel that waits for them: raise CUDA_DEVICE_MAX_CONNECTIONS, and make no "
      "blocking copy while such a kernel runs",
      waited / 1s);
}

// The C++ runtime prints the cause, also where NCCL's log is off.
[[noreturn]] void end_process(const std::string& cause) {
  log::warn("{}", cause);
  try {
    throw Error(Status::system_error, "{}", cause);
  } catch (const Error&) {
    std::terminate();
  }
}

}  // namespace

Group::Group(uint32_t rank, uint32_t ranks, uint32_t serial)
    : rank_(rank), serial_(serial), state_{ranks} {}

Group::~Group() {
  for (Channel* channel : channels_) Channels::of(channel->peer()).remove(*channel);
}

// ---- Joining

void Group::add_rank(Peer& peer, uint64_t listener) {
  channels_.reserve(state_.ranks);
  channels_.push_back(&Channels::of(peer).open(state_, channels_.size(), listener, rank_));
}

void Group::admit(std::vector<Applicant>& applicants) {
  for (const auto& [peer, join] : applicants) {
    if (join.rank >= channels_.size() || channels_[join.rank]->peer().token() != peer) continue;
    channels_[join.rank]->on_joined(join.reply_channel);
  }
  applicants.clear();
}

const Channel* Group::missing_rank() const {
  const Channel* missing = nullptr;
  for (const Channel* channel : channels_) {
    const std::string& disagreement = channel->peer().disagreement();
    if (channel->joined() && !disagreement.empty()) {
      throw Error(Status::invalid_usage, "{}", disagreement);
    }
    if (channel->joined()) continue;
    if (channel->failed()) throw channel->failure();
    if (missing == nullptr) missing = channel;
  }
  return missing;
}

// ---- Segments

Segment& Group::add_segment(std::optional<LocalPart> part) {
  Segment& segment = state_.segments[++state_.last_segment];
  segment.index = state_.last_segment;
  segment.remotes.resize(state_.ranks);
  segment.state = Segment::State::registering;
  if (part) segment.local = std::move(*part);
  state_.has_gpu |= segment.local.on_gpu;
  for (Channel* channel : channels_) channel->directory.announce(segment, part.has_value());
  return segment;
}

const Channel* Group::missing_rank(Segment& segment) const {
  for (const Channel* channel : channels_) {
    if (segment.remotes[channel->rank()].known) continue;
    if (channel->failed()) throw channel->failure();
    return channel;
  }
  const auto failed = std::ranges::find(segment.remotes, false, &RemotePart::ok);
  if (failed == segment.remotes.end()) return nullptr;
  throw Error(Status::remote_error, "Rank {} could not register its part of a segment",
              failed - segment.remotes.begin());
}

uint64_t Group::finish_segment(Segment& segment) const {
  segment.state = Segment::State::usable;
  return uint64_t{serial_} << index_bits | segment.index;
}

Segment& Group::segment_of(uint64_t handle) {
  return *resolve({handle, 0}, 0, nullptr, "memory to deregister").segment;
}

std::vector<Segment*> Group::own_segments() {
  std::vector<Segment*> own;
  for (auto& [index, segment] : state_.segments) {
    if (segment.state == Segment::State::usable) own.push_back(&segment);
  }
  return own;
}

void Group::withdraw(Segment& segment) {
  segment.state = Segment::State::leaving;
  for (Channel* channel : channels_) channel->directory.withdraw(segment, false);
}

bool Group::is_released(const Segment& segment) const {
  return segment.users == 0 && std::ranges::all_of(channels_, [&](const Channel* channel) {
           const RemotePart& part = segment.remotes[channel->rank()];
           return channel->failed() ||
                  (part.users == 0 && (part.released || channel->directory.unresponsive()));
         });
}

// The forced withdrawal precedes, in the stream, the Ready of every link that joins again.
std::vector<DrainingLinks> Group::revoke(Segment& segment) {
  segment.state = Segment::State::gone;
  last_batch_with_gone_ = batches_taken_ + has_gpu_work();
  std::vector<DrainingLinks> draining;
  for (Channel* channel : channels_) {
    const RemotePart& part = segment.remotes[channel->rank()];
    if (part.users > 0 || (segment.users > 0 && channel->initiator.uses_local(segment))) {
      channel->fail(Status::invalid_usage, "A segment was deregistered in mid-transfer");
    }
    if (!part.released && !channel->failed()) {
      channel->directory.withdraw(segment, true);
      if (segment.local.region) channel->peer().withdraw_exposed();
    }
    if (!part.released) draining.push_back(channel->peer().draining_links());
  }
  return draining;
}

bool Group::may_remove(const Segment& segment) const {
  const bool flushing = segment.local.region && segment.local.region->busy();
  return segment.users == 0 && !flushing && batches_finished_ >= last_batch_with_gone_ &&
         std::ranges::all_of(segment.remotes, [](const auto& part) { return part.users == 0; });
}

LocalPart Group::remove(Segment& segment) {
  return std::move(state_.segments.extract(segment.index).mapped().local);
}

// ---- Operations

// `holder` is null for our own part.
Place Group::resolve(Reference reference, uint64_t size, const Channel* holder, const char* what) {
  const auto found = reference.handle >> index_bits == serial_
                         ? state_.segments.find(static_cast<uint32_t>(reference.handle))
                         : state_.segments.end();
  if (found == state_.segments.end() || found->second.state != Segment::State::usable) {
    throw Error(Status::invalid_argument, "The {} is not a registered segment of this group", what);
  }
  Segment& segment = found->second;
  const RemotePart* part = holder != nullptr ? &segment.remotes[holder->rank()] : nullptr;
  const uint32_t rank = holder != nullptr ? holder->rank() : rank_;
  if (part != nullptr && part->withdrawn) {
    throw Error(Status::invalid_usage, "The {} is no longer registered on rank {}", what, rank);
  }
  const uint64_t whole = part != nullptr ? part->size : segment.local.size;
  if (!fits(reference.offset, size, whole)) {
    throw Error(Status::invalid_argument,
                "The {} is out of range: {} bytes at offset {}, in a segment of {} on rank {}",
                what, size, reference.offset, whole, rank);
  }
  return {&segment, reference.offset};
}

Operation& Group::start(Operation::Kind kind, const TransferRequest& request) {
  if (request.rank >= channels_.size()) {
    throw Error(Status::invalid_argument, "Rank {} is outside the group of {}", request.rank,
                channels_.size());
  }
  Channel& channel = *channels_[request.rank];
  if (channel.failed()) throw channel.failure();
  const bool puts = kind == Operation::Kind::put;
  Transfer transfer{.size = request.size, .value = request.value};
  if (request.size > 0) {
    transfer.local = resolve(request.local, request.size, nullptr, puts ? "source" : "target");
    transfer.remote = resolve(request.remote, request.size, &channel, puts ? "target" : "source");
  }
  if (request.signal) {
    transfer.signal = resolve(*request.signal, sizeof(uint64_t), &channel, "signal");
    if (transfer.signal.offset % sizeof(uint64_t) != 0) {
      throw Error(Status::invalid_argument, "The signal's offset {} is not a multiple of 8",
                  transfer.signal.offset);
    }
  }
  Operation& operation = channel.initiator.start(kind, transfer);
  if (!request.more) channel.initiator.advance();
  return operation;
}

Operation& Group::flush() {
  Operation& operation = state_.operations.make(Operation::Kind::flush, nullptr, Transfer{});
  state_.gets.push_back(operation);
  return operation;
}

void Group::advance() {
  for (Initiator& initiator : state_.busy) initiator.advance();
  while (!state_.gets.empty() && state_.gets.front().kind == Operation::Kind::flush) {
    state_.gets.front().over = true;
    List<Operation, AmongGets>::remove(state_.gets.front());
  }
}

Status Group::retire_if_over(Operation& operation, bool& done) {
  done = operation.over && operation.status == Status::success;
  if (done) {
    state_.operations.free(operation);
  } else if (operation.over) {
    operation.initiator->partner().log_failure();
    return operation.status;
  } else if (gpu_work_failed_) {
    return Status::system_error;
  }
  return Status::success;
}

// ---- The GPU

void Group::take_gpu_work(GpuWork& work) {
  std::swap(work, state_.gpu_work);
  ++batches_taken_;
}

// Every piece must be handed back whatever happens, or the group could never close.
void Group::finish_gpu_work(GpuWork& work) noexcept {
  const auto attempt = [&](auto step) {
    try {
      step();
    } catch (...) {
      fail_on_exception();
    }
  };
  for (const GpuWork::Write& write : work.writes) {
    attempt([&] { write.from->on_data_placed(write.size); });
  }
  for (Operation* get : work.gets) attempt([&] { get->initiator->on_piece_over(*get); });
  for (const GpuWork::Read& read : work.reads) {
    Operation& operation = *read.operation;
    const unsigned pending = operation.pending;
    try {
      operation.initiator->on_gpu_read(read, work.read_bytes);
    } catch (...) {
      const bool still_held = operation.pending == pending;
      fail_on_exception();
      if (still_held) attempt([&] { operation.initiator->on_piece_over(operation); });
    }
  }
  work.clear();
  ++batches_finished_;
  ++state_.events;
}

void Group::fail_on_exception() noexcept {
  const auto report = [&](const char* what) {
    const std::string cause = format("One-sided transfers have failed on the GPU: {}", what);
    if (!gpu_work_failed_.exchange(true)) log::warn("{}", cause);
    fail(Status::system_error, cause);
  };
  try {
    try {
      throw;
    } catch (const std::exception& error) {
      report(error.what());
    } catch (...) {
      report("an exception of an unknown type");
    }
  } catch (...) {
    gpu_work_failed_ = true;  // there is no memory even to say so
  }
}

// Failing the group tells the peers, and a program that asks NCCL for errors. Its abort then ends
// the kernel, which frees the driver. But a program that sits in the driver itself, behind that
// kernel, can be told nothing and would wait for ever.
void Group::watch_gpu_work(Time now, const Settings& settings) {
  if (batches_taken_ == batches_finished_) return;
  if (std::exchange(watched_batch_, batches_taken_) != batches_taken_) {
    watched_since_ = now;
    stall_reported_ = false;
  }
  const Time waited = now - watched_since_;
  const auto exceeds = [&](Time limit) { return limit > Time{} && waited > limit; };
  if (exceeds(settings.stall_report) && !std::exchange(stall_reported_, true)) {
    log::warn("{}", stall_text(waited));
  }
  if (exceeds(settings.peer_timeout) && !std::exchange(stall_failed_, true)) {
    const std::string cause = stall_text(waited) + ". They now fail (WEFT_PEER_TIMEOUT)";
    log::warn("{}", cause);
    record(EventKind::error, channels_[rank_]->peer().identity(), cause);
    request_dump(DumpReason::failure);
    gpu_work_failed_ = true;
    fail(Status::system_error, cause);
  } else if (exceeds(2 * settings.peer_timeout)) {
    end_process("Weft ends the process, which has not aborted its failed communicator. " +
                stall_text(waited));
  }
}

Region* Group::gpu_region() {
  for (auto& [index, segment] : state_.segments) {
    const LocalPart& part = segment.local;
    if (part.on_gpu && part.size > 0 && part.region) return part.region.get();
  }
  return nullptr;
}

// ---- The end

bool Group::has_operations() const {
  return std::ranges::any_of(
      channels_, [](const Channel* channel) { return channel->initiator.has_operations(); });
}

bool Group::has_lost_a_rank() const { return std::ranges::any_of(channels_, &Channel::lost); }

void Group::fail(Status status, const std::string& cause) {
  for (Channel* channel : channels_) channel->fail(status, cause);
}

void Group::leave() {
  for (Channel* channel : channels_) channel->leave();
}

}  // namespace weft::onesided
