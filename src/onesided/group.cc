// The calls of a group's users. The agent's side is in agent.cc.
#include "onesided/group.h"

#include <algorithm>

#include "base/log.h"
#include "host/thread.h"

namespace weft::onesided {
namespace {

constexpr unsigned index_bits = 32;
constexpr Time nap = 100us;
constexpr Time time_to_leave = 1s;  // for the pieces of a segment that is being deregistered

constinit std::atomic<uint64_t> last_serial = 0;

// Lets the agent work meanwhile.
void nap_without(std::unique_lock<PoliteMutex>& lock) {
  lock.unlock();
  std::this_thread::sleep_for(nap);
  lock.lock();
}

}  // namespace

Group::Group(Device& device, std::span<void* const> handles, uint32_t rank, uint64_t listener)
    : device_(device), mailbox_(device_.mailbox_of(listener)), rank_(rank), serial_(++last_serial) {
  for (uint32_t other = 0; other < handles.size(); ++other)
    members_.emplace_back(segments_, rank, other);
  try {
    join(handles, listener);
    agent_ = start_thread("weft-agent", [this] { run(); });
  } catch (...) {
    close();
    throw;
  }
}

Group::~Group() {
  stop();
  agent_.join();
  close();
}

void Group::stop() {
  stopping_ = true;
  mailbox_->bell.ring();
}

void Group::close() {
  for (Member& member : members_) member.close();
  for (Receiver* receiver : accepted_) device_.close(*receiver);
  if (holder_ != nullptr) device_.close(*holder_);
  for (Operation& operation : operations_) operation_pool_.free(operation);
}

void Group::join(std::span<void* const> handles, uint64_t listener) {
  const auto connect = [&](uint32_t rank) {
    return device_.connect(0, read_handle(handles[rank], plan().rails.front().provider), -1);
  };

  // The regions are held by a connection to ourselves, which no rank's failure closes.
  Sender* to_holder = nullptr;
  while ((to_holder = connect(rank_)) == nullptr) {
  }
  device_.notify(*to_holder, wire::bytes_of(Notice{Notice::Kind::holds, rank_}), false);
  device_.close(*to_holder);

  for (bool complete = false; !complete; std::this_thread::sleep_for(nap)) {
    for (uint32_t rank = 0; rank < members_.size(); ++rank) {
      Member& member = members_[rank];
      if (member.out != nullptr) continue;
      member.out = connect(rank);
      if (member.out != nullptr) member.tell({Notice::Kind::joined}, member.in == nullptr);
    }
    // Every notice comes over a connection that has arrived by then.
    const auto lost = std::ranges::find_if(members_, [](const Member& member) {
      return member.out != nullptr && member.in == nullptr && member.check();
    });
    mailbox_->take(mail_);
    while (Receiver* receiver = device_.accept(listener)) accepted_.push_back(receiver);
    for (const Mailbox::Notice& mail : mail_) on_notice(mail);
    if (lost != members_.end() && lost->in == nullptr) throw Error(*lost->check());
    complete = holder_ != nullptr && std::ranges::all_of(members_, [](const Member& member) {
                 return member.out != nullptr && member.in != nullptr;
               });
  }
  segments_.hold_through(*holder_);
}

Group::Round& Group::round(uint64_t index) {
  Round& found = rounds_[index];
  found.sizes.resize(members_.size());
  found.heard.resize(members_.size());
  return found;
}

uint64_t Group::register_segment(const std::function<SegmentRequest()>& describe) {
  Lock lock(mutex_);
  const uint64_t index = ++last_index_;
  Notice news{.kind = Notice::Kind::registered, .source = {index}};
  std::exception_ptr failure;
  try {
    news.size = segments_.add(index, describe()).size;
    news.ok = true;
  } catch (const std::exception&) {
    failure = std::current_exception();
  }
  for (uint32_t rank = 0; rank < members_.size(); ++rank) {
    members_[rank].tell(news, !round(index).heard[rank]);
    busy_.push_back(members_[rank]);
  }
  mailbox_->bell.ring_if_dozing();
  try {
    await_round(lock, index);
  } catch (const Error&) {
    if (!failure) failure = std::current_exception();
  }
  auto outcome = rounds_.extract(index);
  if (failure) {
    if (news.ok != 0) withdraw_segment(lock, index);
    std::rethrow_exception(failure);
  }
  segments_.find(index)->sizes = std::move(outcome.mapped().sizes);
  return serial_ << index_bits | index;
}

void Group::await_round(Lock& lock, uint64_t index) {
  for (uint32_t rank = 0; rank < members_.size(); ++rank) {
    while (!round(index).heard[rank]) {
      if (const auto& failure = members_[rank].failure()) throw Error(*failure);
      nap_without(lock);
    }
  }
  if (const auto rank = round(index).failed_rank) {
    throw Error(Status::remote_error, "Rank {} could not register its part of a segment", *rank);
  }
}

void Group::deregister_segment(uint64_t handle) {
  Lock lock(mutex_);
  withdraw_segment(lock, resolve({handle, 0}, 0, rank_, "memory to deregister").segment);
}

void Group::withdraw_segment(Lock& lock, uint64_t index) {
  Segment& segment = *segments_.find(index);
  segment.leaving = true;
  for (const auto deadline = SteadyClock::now() + time_to_leave; segment.pieces > 0;) {
    if (SteadyClock::now() < deadline) {
      nap_without(lock);
      continue;
    }
    for (Member& member : members_) {
      if (!member.uses(segment)) continue;
      member.fail(Error(Status::invalid_usage, "A segment was deregistered in mid-transfer"));
    }
  }
  segments_.remove(index);
}

Place Group::resolve(Reference reference, uint64_t size, uint32_t rank, const char* what) {
  const uint64_t index = reference.handle & ((uint64_t{1} << index_bits) - 1);
  const Segment* segment =
      reference.handle >> index_bits == serial_ ? segments_.find(index) : nullptr;
  if (segment == nullptr || segment->leaving || segment->sizes.empty()) {
    throw Error(Status::invalid_argument, "The {} is not a registered segment of this group", what);
  }
  if (!fits(reference.offset, size, segment->sizes[rank])) {
    throw Error(Status::invalid_argument,
                "The {} is out of range: {} bytes at offset {}, in a segment of {} on rank {}",
                what, size, reference.offset, segment->sizes[rank], rank);
  }
  return {index, reference.offset};
}

Member& Group::member_for(const Transfer& transfer) {
  const uint32_t rank = transfer.rank;
  if (rank >= members_.size()) {
    throw Error(Status::invalid_argument, "Rank {} is outside the group of {}", rank,
                members_.size());
  }
  Member& member = members_[rank];
  if (const auto& failure = member.failure()) throw Error(*failure);
  return member;
}

Operation& Group::begin(Member& member) {
  Operation& operation = operation_pool_.make();
  operations_.push_back(operation);
  busy_.push_back(member);
  mailbox_->bell.ring_if_dozing();
  return operation;
}

Operation& Group::put(const Transfer& transfer) {
  const Lock lock(mutex_);
  Member& member = member_for(transfer);
  Notice order{.kind = Notice::Kind::put, .size = transfer.size, .value = transfer.value};
  if (transfer.size > 0) {
    order.source = resolve(transfer.local, transfer.size, rank_, "source");
    order.target = resolve(transfer.remote, transfer.size, transfer.rank, "target");
  }
  if (transfer.signal) {
    order.signal = resolve(*transfer.signal, sizeof(uint64_t), transfer.rank, "signal");
    if (order.signal.offset % sizeof(uint64_t) != 0) {
      throw Error(Status::invalid_argument, "The signal's offset {} is not a multiple of 8",
                  order.signal.offset);
    }
  }
  Operation& operation = begin(member);
  member.put(operation, order);
  return operation;
}

Operation& Group::get(const Transfer& transfer) {
  const Lock lock(mutex_);
  Member& member = member_for(transfer);
  Notice order{.size = transfer.size};
  if (transfer.size > 0) {
    order.source = resolve(transfer.remote, transfer.size, transfer.rank, "source");
    order.target = resolve(transfer.local, transfer.size, rank_, "target");
  }
  Operation& operation = begin(member);
  member.get(operation, order);
  return operation;
}

// An empty get ends after all earlier ones from its rank, and their data is visible when they end.
Operation& Group::flush() {
  const Lock lock(mutex_);
  Operation& operation = begin(member_for({.rank = rank_}));
  operation.parts = 0;
  for (Member& member : busy_) {
    if (member.failure()) continue;
    ++operation.parts;
    member.get(operation, {});
  }
  return operation;
}

// A failed operation stays, since NCCL may ignore the result and test it again.
bool Group::test(Operation& operation) {
  if (!operation.over) {
    std::this_thread::yield();
    return false;
  }
  if (operation.status != Status::success) return false;
  const Lock lock(mutex_);
  operation_pool_.free(operation);
  return true;
}

bool Group::has_lost_a_rank() {
  const Lock lock(mutex_);
  for (const Member& member : members_) {
    if (lost_a_rank_ || member.out == nullptr || !device_.has_lost_peer(*member.out)) continue;
    lost_a_rank_ = true;
    if (const auto error = member.check()) log::warn("{}", error->what());
  }
  return lost_a_rank_;
}

}  // namespace weft::onesided
