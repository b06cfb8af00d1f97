#include "report/operation_log.h"

#include <algorithm>

#include "report/recorder.h"

namespace weft {
namespace {

using State = RecordedOperation::State;

// The GPU keeps this many stamps for each channel, and then overwrites the oldest.
constexpr uint64_t stamps_kept = 64;

// Symmetric kernels give no stamps. That shows once a later kernel has finished.
void mark_untimed(std::vector<RecordedOperation>& operations) {
  bool overtaken = false;
  for (auto it = operations.rbegin(); it != operations.rend(); ++it) {
    if (overtaken && it->state == State::queued) it->state = State::untimed;
    overtaken |= it->state == State::finished;
  }
}

// The sums grow when a kernel starts or ends, so they lack the wait that is still going on.
void add_current_wait(CommunicatorReport& communicator, Time last_kernel_news) {
  const auto& operations = communicator.operations;
  auto current = std::ranges::find(operations, State::running, &RecordedOperation::state);
  if (current == operations.end())
    current = std::ranges::find_if(operations, &RecordedOperation::is_pending);
  if (current == operations.end() || communicator.closed) return;
  const Time wait = std::max(wall_time() - std::max(current->started(), last_kernel_news), Time{});
  if (current->state == State::queued) {
    communicator.queued_time += wait;
  } else {
    communicator.kernel_time += wait;
    if (current->call.is_barrier()) communicator.barrier_time += wait;
    if (current->ends_early) communicator.early_time += wait;
  }
}

}  // namespace

void OperationLog::open(const CommunicatorReport& communicator) {
  // Only the pages that the last communicator has used are touched.
  for (int32_t peer = 0; peer < std::min<int32_t>(ranks_, most_peers); ++peer) {
    if (peers_[peer].sends != 0) peers_[peer].sends = 0;
    if (peers_[peer].receives != 0) peers_[peer].receives = 0;
  }
  for (Shared<uint64_t>& stamp : last_start_) stamp = 0;
  for (auto* sum : {&collectives_, &bytes_, &counted_until_}) *sum = 0;
  for (auto* sum : {&kernel_time_, &barrier_time_, &early_time_}) *sum = 0;
  for (auto* time : {&last_kernel_news_, &queued_time_}) *time = 0;
  for (auto* flag : {&closed_, &in_call_, &captured_}) *flag = false;
  for (Shared<uint32_t>& digest : seen_) digest = 0;
  for (SharedNovelty& novelty : novelties_) novelty.number = 0;
  digest_ = 0;
  last_launch_ = wall_time().count();
  serial_at_open_ = uint64_t{last_serial_};
  ranks_ = communicator.ranks;
  rank_ = communicator.rank;
  timed_ = communicator.timed;
  numbered_ = communicator.numbered;
}

uint64_t OperationLog::launch(const Call& call, Time now, Stamps stamps) {
  const uint64_t serial = last_serial_ + 1;
  Slot& slot = slots_[serial % capacity];
  slot.serial = 0;
  slot.call.set(call);
  slot.number = call.is_p2p() ? number_p2p(call) : number_collective(call);
  slot.digest = uint32_t{digest_};
  slot.running_channels = 0;
  slot.stamps = stamps;
  slot.launched = now.count();
  slot.started = 0;
  slot.serial = serial;
  last_serial_ = serial;
  last_launch_ = now.count();
  const bool has_a_part_for_each_rank =
      call.function == Function::all_gather || call.function == Function::reduce_scatter;
  bytes_.add(call.bytes() * (has_a_part_for_each_rank ? int32_t{ranks_} : 1));
  return serial;
}

uint64_t OperationLog::number_collective(const Call& call) {
  digest_ = call.digest(digest_);
  const uint64_t number = collectives_.add(1);
  if (const uint32_t own = call.digest(); seen_[own % seen_.size()] != own) {
    seen_[own % seen_.size()] = own;
    SharedNovelty& novelty = novelties_[novelty_count_.add(1) % novelties_.size()];
    novelty.number = 0;
    novelty.call.set(call);
    novelty.number = number;
  }
  return number;
}

uint64_t OperationLog::number_p2p(const Call& call) {
  // The GPU counts a send to oneself and NCCL's host side does not, so from here on NCCL hands out
  // the stamps of earlier operations.
  if (call.root == rank_) distrust_times();
  if (call.root < 0 || call.root >= std::min<int32_t>(ranks_, most_peers)) {
    distrust_numbers();
    return 0;
  }
  PeerCounts& counts = peers_[call.root];
  const uint32_t number = (call.function == Function::send ? counts.sends : counts.receives).add(1);
  if (number == 0) distrust_numbers();
  return number;
}

OperationLog::Slot* OperationLog::slot_of(uint64_t serial) {
  Slot& slot = slots_[serial % capacity];
  return serial > serial_at_open_ && slot.serial == serial ? &slot : nullptr;
}

void OperationLog::start_channel(uint64_t serial, uint8_t channel, uint64_t stamp) {
  Slot* const slot = slot_of(serial);
  if (slot == nullptr) return;
  if (!slot->call.get().is_p2p()) {
    // NCCL loses count when it replays a graph after a plain launch, and then hands out old stamps.
    // A stamp also goes backwards, and harmlessly, after the GPU has overwritten an unread one.
    const bool may_be_overwritten = last_serial_ - serial + 1 >= stamps_kept;
    if (stamp == 0 || (stamp < last_start_[channel] && !may_be_overwritten)) distrust_times();
    last_start_[channel] = may_be_overwritten ? 0 : stamp;
  }
  slot->running_channels.add(1);
  if (slot->started != 0) {
    slot->first_stamp = std::min<uint64_t>(slot->first_stamp, stamp);
    return;
  }
  const int64_t now = wall_time().count();
  queued_time_.add(
      std::max<int64_t>(now - std::max<int64_t>(slot->launched, last_kernel_news_), 0));
  slot->first_stamp = stamp;
  slot->last_stamp = stamp;
  slot->started = now;
  last_kernel_news_ = now;
}

void OperationLog::stop_channel(uint64_t serial, uint64_t stamp) {
  Slot* const slot = slot_of(serial);
  if (slot == nullptr || slot->running_channels == 0) return;
  slot->last_stamp = std::max<uint64_t>(slot->last_stamp, stamp);
  // NCCL's count of an operation's channels includes some that have no work and give no stamp.
  if (slot->running_channels.add(-1) > 0) return;
  last_kernel_news_ = wall_time().count();
  const uint64_t from = std::max<uint64_t>(slot->first_stamp, counted_until_);
  const uint64_t until = slot->last_stamp;
  if (until <= from) return;
  counted_until_ = until;
  kernel_time_.add(until - from);
  if (slot->call.get().is_barrier()) barrier_time_.add(until - from);
  if (slot->stamps == Stamps::start_and_early_end) early_time_.add(until - from);
}

std::optional<RecordedOperation> OperationLog::read(uint64_t serial) const {
  const Slot& slot = slots_[serial % capacity];
  if (slot.serial != serial) return std::nullopt;
  RecordedOperation operation{slot.call.get(), slot.number, slot.digest, State::queued,
                              Time(int64_t{slot.launched})};
  if (const Time started(int64_t{slot.started}); started != Time{}) {
    operation.delay = std::max(started - operation.launched, Time{});
    operation.state = slot.running_channels > 0 ? State::running : State::finished;
  }
  if (slot.stamps == Stamps::nothing) operation.state = State::untimed;
  operation.ends_early = slot.stamps == Stamps::start_and_early_end;
  if (operation.state == State::finished)
    operation.duration = Time(slot.last_stamp - slot.first_stamp);
  if (slot.serial != serial) return std::nullopt;
  return operation;
}

std::vector<RecordedOperation> OperationLog::read_all(uint64_t last, bool timed) const {
  const uint64_t count = std::min(last - serial_at_open_, timed ? capacity : most_reported);
  std::vector<RecordedOperation> operations;
  operations.reserve(count);
  for (uint64_t serial = last - count + 1; serial <= last; ++serial) {
    std::optional<RecordedOperation> operation = read(serial);
    if (!operation) {
      operations.clear();  // the writer has overtaken us, and a gap would mislead
    } else if (timed) {
      operations.push_back(*operation);
    } else {
      operations.push_back({operation->call, operation->number, operation->digest, State::untimed,
                            operation->launched});
    }
  }
  return operations;
}

void OperationLog::report(CommunicatorReport& communicator) const {
  communicator.timed = timed_;
  communicator.numbered = numbered_;
  communicator.captured = captured_;
  communicator.in_call = in_call_;
  communicator.closed = closed_;
  const Time last_kernel_news(int64_t{last_kernel_news_});
  communicator.kernel_time = Time(uint64_t{kernel_time_});
  communicator.barrier_time = Time(uint64_t{barrier_time_});
  communicator.early_time = Time(uint64_t{early_time_});
  communicator.queued_time = Time(int64_t{queued_time_});
  const uint64_t last = last_serial_;
  communicator.operations = read_all(last, communicator.timed);
  communicator.omitted = last - serial_at_open_ - communicator.operations.size();
  mark_untimed(communicator.operations);
  add_current_wait(communicator, std::max(last_kernel_news, Time(int64_t{last_kernel_news_})));
  communicator.keep_operations(most_reported);

  for (const SharedNovelty& it : novelties_) {
    const uint64_t number = it.number;
    const Call call = it.call.get();
    if (number != 0 && number == it.number) communicator.novelties.push_back({call, number});
  }

  // These are read last, so that they count every operation above.
  communicator.collectives = collectives_;
  communicator.launched = last_serial_ - serial_at_open_;
  communicator.bytes = bytes_;
  communicator.last_active = Time(std::max<int64_t>(last_launch_, last_kernel_news_));
  if (communicator.launched == communicator.collectives) return;
  for (int32_t peer = 0; peer < std::min<int32_t>(ranks_, most_peers); ++peer) {
    const Exchange exchange{peer, peers_[peer].sends, peers_[peer].receives};
    if (exchange.sends + exchange.receives > 0) communicator.exchanges.push_back(exchange);
  }
}

}  // namespace weft
