#include "simulation/member.h"

namespace weft::sim {

using onesided::GpuWork;
using onesided::Segment;

Member::Member(World& world, size_t rank, onesided::GroupListeners& listeners)
    : world_(world),
      host_(world.hosts[rank]),
      rank_(rank),
      listeners_(listeners),
      data_(area(world.hosts.size())),
      signals_(world.hosts.size()),
      group_(rank, world.hosts.size(), 1),
      started_(world.hosts.size()),
      signalled_(world.hosts.size()),
      checked_(world.hosts.size()) {
  listeners_[rank];
}

size_t Member::size_of(uint64_t name) {
  constexpr size_t sizes[] = {8, 1500, 0, 150, 700};
  return sizes[name % std::size(sizes)];
}

std::span<std::byte> Member::slot(size_t other, size_t number, uint64_t name) {
  return std::span(data_).subspan(area(other) + number * piece_room, size_of(name));
}

void Member::join() {
  for (size_t other = 0; other < signals_.size(); ++other) {
    group_.add_rank(world_.peer(rank_, other), other);
    const uint64_t name = name_of(rank_, other, pieces);
    fill(slot(other, 2 * pieces, name), name);
  }
}

bool Member::step() {
  if (over()) return false;
  try {
    group_.advance();
    host_.peers->send_due();
    host_.peers->poll();
    const bool agent_worked = do_gpu_work();
    return advance() || agent_worked;
  } catch (const Error& error) {
    error_ = error.what();
    for (Segment* segment : segments_) group_.withdraw(*segment);
    withdrawn_at_ = World::now();
    phase_ = Phase::withdrawing;
    return true;
  }
}

// The steps are GroupComm's.
bool Member::advance() {
  const auto all = [&](auto holds) { return std::ranges::all_of(segments_, holds); };
  if (phase_ < Phase::working && World::now() - began_at_ > 60s) {
    throw Error(Status::remote_error, "the set-up missed its deadline");
  }
  switch (phase_) {
    case Phase::joining:
      group_.admit(listeners_[rank_]);
      if (group_.missing_rank() != nullptr) return false;
      phase_ = Phase::registering;
      return true;
    case Phase::registering:
      if (handles_.size() == segments_.size()) add_segments();
      if (group_.missing_rank(*segments_.back()) != nullptr) return false;
      handles_.push_back(group_.finish_segment(*segments_.back()));
      if (handles_.size() == 2) phase_ = Phase::working;
      return true;
    case Phase::working: return work();
    case Phase::withdrawing:
      if (!all([&](Segment* segment) { return group_.is_released(*segment); }) &&
          World::now() - withdrawn_at_ < 20s) {
        return false;
      }
      for (Segment* segment : segments_) {
        std::ranges::move(group_.revoke(*segment), std::back_inserter(draining_));
      }
      phase_ = Phase::revoking;
      return true;
    case Phase::revoking:
      if (!std::ranges::all_of(draining_, &DrainingLinks::drained) ||
          !all([&](Segment* segment) { return group_.may_remove(*segment); })) {
        return false;
      }
      for (Segment* segment : segments_) group_.remove(*segment);
      group_.leave();
      phase_ = Phase::over;
      return true;
    case Phase::over: break;
  }
  return false;
}

// A part is host memory, GPU memory that the NIC reaches, or GPU memory that it does not.
void Member::add_segments() {
  const auto bytes =
      segments_.empty() ? std::span(data_) : std::as_writable_bytes(std::span(signals_));
  onesided::LocalPart part{bytes.data(), bytes.size(), world_.dice.one_in(3)};
  if (!part.on_gpu || world_.dice.one_in(2)) {
    part.region = std::make_unique<Region>(
        host_.rails->registrar(),
        RegionRequest{.memory = {bytes.data(), bytes.size()}, .writable = true, .readable = true});
  }
  segments_.push_back(&group_.add_segment(std::move(part)));
}

bool Member::work() {
  const bool moved = check_inbox() | (world_.dice.one_in(2) && start()) | test();
  for (size_t other = 0; other < signals_.size(); ++other) {
    if (other == rank_) continue;
    // NCCL ignores a dead rank's silence, and learns of it from the group.
    if (group_.has_lost_a_rank()) throw Error(Status::remote_error, "a rank was lost");
    const onesided::Channel& channel = *group_.channels()[other];
    if (channel.failed() && checked_[other] < pieces && !group_.has_gpu_work() &&
        gpu_work_.empty() && signals_[other] < pieces) {
      throw channel.failure();
    }
    if (started_[other] <= pieces || checked_[other] < pieces) return moved;
  }
  if (!open_.empty()) return moved;
  for (Segment* segment : segments_) group_.withdraw(*segment);
  withdrawn_at_ = World::now();
  phase_ = Phase::withdrawing;
  return true;
}

// The get comes first, so that the other rank still has its segments.
bool Member::start() {
  const size_t other = world_.dice.below(signals_.size());
  if (other == rank_ || started_[other] > pieces) return false;
  const bool gets = started_[other]++ == 0;
  const size_t piece = gets ? pieces : started_[other] - 2;
  const uint64_t name = gets ? name_of(other, rank_, pieces) : name_of(rank_, other, piece);
  const std::span<std::byte> bytes = slot(other, gets ? 2 * pieces + 1 : piece, name);
  onesided::TransferRequest request{
      .rank = static_cast<uint32_t>(other),
      .local = {handles_[0], static_cast<uint64_t>(bytes.data() - data_.data())},
      .remote = {handles_[0], area(rank_) + (pieces + piece) * piece_room},
      .size = bytes.size(),
      .more = world_.dice.one_in(2)};
  if (!gets) fill(bytes, name);
  if (!gets && (piece + 1 == pieces || !world_.dice.one_in(3))) {
    request.signal = {handles_[1], rank_ * sizeof(uint64_t)};
    request.value = piece + 1 - std::exchange(signalled_[other], piece + 1);
  }
  open_.push_back({gets ? &group_.get(request) : &group_.put(request), bytes, name, gets});
  return true;
}

bool Member::test() {
  if (open_.empty()) return false;
  const Open open = open_.front();
  const onesided::Initiator* initiator = open.operation->initiator;
  bool done = false;
  if (group_.retire_if_over(*open.operation, done) != Status::success) {
    throw group_.channels()[initiator->partner().rank()]->failure();
  }
  if (!done) return false;
  require(!open.gets || holds(open.buffer, open.name), "a get brought wrong bytes");
  std::ranges::fill(open.buffer, std::byte{0});
  open_.pop_front();
  return true;
}

bool Member::check_inbox() {
  bool any = false;
  for (size_t other = 0; other < signals_.size(); ++other) {
    require(signals_[other] <= pieces, "a signal was applied twice");
    for (; checked_[other] < signals_[other]; any = true) {
      const size_t piece = checked_[other]++;
      const uint64_t name = name_of(other, rank_, piece);
      const std::span<std::byte> bytes = slot(other, pieces + piece, name);
      require(holds(bytes, name), "a signal showed before its data");
      std::ranges::fill(bytes, std::byte{0});
    }
  }
  return any;
}

// A batch is taken at one step, and done at a later one.
bool Member::do_gpu_work() {
  if (gpu_work_.empty()) {
    if (group_.has_gpu_work()) group_.take_gpu_work(gpu_work_);
    return !gpu_work_.empty();
  }
  const auto at = [](const onesided::Place& place) {
    return place.segment->local.data + place.offset;
  };
  for (const GpuWork::Write& write : gpu_work_.writes) {
    std::ranges::copy(gpu_work_.bytes_of(write), at(write.target));
  }
  for (const GpuWork::Signal& signal : gpu_work_.signals) {
    *reinterpret_cast<uint64_t*>(at(signal.word)) += signal.value;
  }
  for (GpuWork::Read& read : gpu_work_.reads)
    read.copy = at(read.operation->transfer.local) + read.offset;
  group_.finish_gpu_work(gpu_work_);
  return true;
}

void Member::on_touch(std::span<const std::byte> touched) const {
  const size_t offset =
      reinterpret_cast<uintptr_t>(touched.data()) - reinterpret_cast<uintptr_t>(data_.data());
  require(phase_ != Phase::over || touched.empty() || offset >= data_.size(),
          "a NIC touched a segment after its deregistration");
}

void Member::judge(bool any_killed) const {
  if (host_.dead) return;
  require(any_killed || error_.empty(), "an undisturbed group failed: {}", error_);
  for (size_t other = 0; other < signals_.size(); ++other) {
    const auto wiped =
        std::span(data_).subspan(area(other) + pieces * piece_room, checked_[other] * piece_room);
    require(is_blank(wiped), "data was written after its signal");
  }
}

}  // namespace weft::sim
