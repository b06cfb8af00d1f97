#include "onesided/channel.h"

#include <atomic>

#include "base/log.h"

namespace weft::onesided {
namespace {

using Kind = Operation::Kind;

// The most data in the stream that has yet to reach its segment, which bounds what the target
// holds.
constexpr uint64_t most_unconsumed = 4 << 20;
constexpr size_t most_chunks_out = 1024;

bool has_signal(const Operation& operation) {
  return operation.transfer.signal.segment != nullptr || operation.kind == Kind::reply;
}

}  // namespace

Channel::Channel(Common& common, Peer& peer, uint32_t rank, uint32_t id)
    : common_(common),
      peer_(peer),
      stream_(peer.stream()),
      rank_(rank),
      id_(id),
      exposure_(peer.expose()) {
  peer_.await(Wait::connect);
}

Channel::~Channel() {
  if (!joined_) peer_.stop_awaiting(Wait::connect);
}

void Channel::on_joined(uint32_t their_id) {
  if (std::exchange(joined_, true)) return;
  if (!failed()) their_id_ = their_id;
  peer_.stop_awaiting(Wait::connect);
}

// ---- Our operations

Operation& Channel::start(Kind kind, const Transfer& transfer) {
  Operation& operation = common_.operations.make(kind, this, transfer);
  if (transfer.size > 0) {
    ++transfer.local.segment->users;
    ++remote(*transfer.remote.segment).users;
  }
  if (transfer.signal.segment != nullptr) ++remote(*transfer.signal.segment).users;
  if (kind == Kind::get) common_.gets.push_back(operation);
  ++open_;
  peer_.await(Wait::send);
  unissued_.push_back(operation);
  if (!linked()) common_.busy.push_back(*this);
  return operation;
}

void Channel::advance() {
  while (!unissued_.empty() && issue(unissued_.front())) ++common_.events;
  while (!issued_.empty() && issued_.front().pending == 0) {
    Operation& operation = issued_.front();
    if (has_signal(operation)) send_put(operation, 0, {}, true);
    unsent_.push_back(operation);
  }
  while (!unsent_.empty() && stream_.left() >= unsent_.front().leaves_at) {
    finish(unsent_.front());
  }
  if (unissued_.empty() && unsent_.empty()) {
    unlink();
  } else if (!linked()) {
    common_.busy.push_back(*this);
  }
}

// Returns whether all of it has been issued. It has then moved to the next list.
bool Channel::issue(Operation& operation) {
  const Transfer& transfer = operation.transfer;
  const bool gets = operation.kind == Kind::get;
  if (transfer.size == 0) {
    gets ? finish(operation) : issued_.push_back(operation);
    return true;
  }
  const LocalPart& local = transfer.local.segment->local;
  const bool direct = local.region != nullptr && remote(*transfer.remote.segment).reachable;
  if (direct && (gets || local.on_gpu || !peer_.agreement().fits_stream(transfer.size))) {
    if (!issue_chunks(operation, gets ? Op::Kind::read : Op::Kind::plain_write)) return false;
    (gets ? gets_ : issued_).push_back(operation);
    return true;
  }
  if (!gets) return issue_records(operation);
  stream_.append(wire::Get{their_id_, common_.operations.index_of(operation),
                           transfer.remote.segment->index, transfer.local.segment->index,
                           transfer.remote.offset, transfer.local.offset, transfer.size});
  gets_.push_back(operation);
  return true;
}

bool Channel::issue_chunks(Operation& operation, Op::Kind kind) {
  if (chunks_out_ >= most_chunks_out) return false;
  const Transfer& transfer = operation.transfer;
  const LocalPart& local = transfer.local.segment->local;
  const size_t step = peer_.chunk_size(transfer.size);
  while (operation.issued < transfer.size) {
    OperationChunk& chunk =
        common_.chunks.make(static_cast<ChunkOwner&>(*this), kind, local.region.get(),
                            local.data + transfer.local.offset + operation.issued,
                            std::min<uint64_t>(step, transfer.size - operation.issued));
    chunks_.push_back(chunk);
    ++chunks_out_;
    chunk.operation = &operation;
    chunk.offset = operation.issued;
    chunk.small = transfer.size <= peer_.tuning().inline_max;
    operation.issued += chunk.size;
    ++operation.pending;
    peer_.place(chunk);
  }
  return true;
}

bool Channel::issue_records(Operation& operation) {
  const Transfer& transfer = operation.transfer;
  const LocalPart& local = transfer.local.segment->local;
  const size_t most =
      peer_.agreement().frame_size - sizeof(wire::Frame) - wire::record_size<wire::Put>();
  GpuWork& work = common_.gpu_work;
  while (operation.issued < transfer.size) {
    const uint64_t offset = operation.issued;
    const size_t size = std::min<uint64_t>(most, transfer.size - offset);
    const Outbox& outbox = stream_.outbox();
    if (issued_bytes_ - their_consumed_ >= most_unconsumed ||
        outbox.end() - outbox.acknowledged() >= Outbox::window ||
        (local.on_gpu && work.read_bytes + size + GpuWork::gap > GpuWork::most_read)) {
      return false;
    }
    operation.issued += size;
    issued_bytes_ += size;
    if (local.on_gpu) {
      work.reads.push_back({&operation, offset, size});
      work.read_bytes += size + GpuWork::gap;
      ++operation.pending;
      common_.on_gpu_work();
      continue;
    }
    const bool ends = operation.issued == transfer.size && issued_.empty();
    send_put(operation, offset, {local.data + transfer.local.offset + offset, size}, ends);
    if (ends) return unsent_.push_back(operation), true;
  }
  issued_.push_back(operation);
  return true;
}

void Channel::send_put(Operation& operation, uint64_t offset, wire::Bytes data, bool with_signal) {
  const Transfer& transfer = operation.transfer;
  wire::Put put{their_id_};
  if (!data.empty()) {
    put.segment = transfer.remote.segment->index;
    put.offset = transfer.remote.offset + offset;
    peer_.stream_rail().count_sent(data.size());
  }
  if (with_signal && has_signal(operation)) {
    put.signal_segment =
        operation.kind == Kind::reply ? wire::Put::ends_get : transfer.signal.segment->index;
    put.written_rails = std::exchange(written_rails_, 0);
    put.signal_offset = transfer.signal.offset;
    put.value = transfer.value;
  }
  stream_.append(put, data);
  operation.leaves_at = must_deliver_ = peer_.mark_must_deliver();
}

void Channel::on_gpu_read(const GpuWork::Read& read) {
  if (!failed()) send_put(*read.operation, read.offset, {read.copy, read.size}, false);
  on_piece_over(*read.operation);
}

void Channel::launch(Chunk& base) {
  auto& chunk = static_cast<OperationChunk&>(base);
  const Place& place = chunk.operation->transfer.remote;
  const RemotePart& part = remote(*place.segment);
  chunk.address = part.address + place.offset + chunk.offset;
  chunk.key = part.keys[chunk.link->path().pair.theirs];
  chunk.link->submit(chunk);
}

// These operations succeed only once their data is in place. One that fails waits for the fence,
// because until then it may still land.
void Channel::on_event(Chunk& base, const Event& event) {
  auto& chunk = static_cast<OperationChunk&>(base);
  // If that read has failed with its link, the write has had far longer than the bus takes.
  if (chunk.reads_back()) return Peer::conclude(chunk, event.type == Event::Type::done);
  if (event.type != Event::Type::done) return;
  const Path& path = chunk.link->path();
  Operation& operation = *chunk.operation;
  if (chunk.kind == Op::Kind::plain_write) {
    written_rails_ |= 1U << path.pair.theirs;
    if (path.rail.nic().quirks->acknowledges_before_placing) read_back(chunk);
  } else if (operation.transfer.local.segment->local.on_gpu) {
    path.rail.note_arrival();
    common_.gpu_work.written_rails |= 1U << path.rail.index();
    common_.gpu_work.gets.push_back(&operation);
    ++operation.pending;
    common_.on_gpu_work();
  }
  Peer::conclude(chunk, true);
  peer_.resume_placing();
}

// A signal that comes through another NIC could overtake a write that is still crossing the rank's
// bus, but a read through the write's NIC cannot. For GPU memory the rank's agent makes that read.
void Channel::read_back(const OperationChunk& write) {
  Link& link = *write.link;
  Operation& operation = *write.operation;
  if (remote(*operation.transfer.remote.segment).on_gpu || &link == stream_.link() || !link.up()) {
    return;
  }
  OperationChunk& read =
      common_.chunks.make(static_cast<ChunkOwner&>(*this), Op::Kind::read, nullptr, nullptr, 1);
  chunks_.push_back(read);
  ++chunks_out_;
  ++operation.pending;
  read.operation = &operation;
  read.link = &link;
  read.epoch = link.epoch();
  read.address = write.address + write.size - 1;
  read.key = write.key;
  link.submit(read);
}

void Channel::on_over(Chunk& base, bool arrived) {
  auto& chunk = static_cast<OperationChunk&>(base);
  if (!arrived && !failed() && !chunk.reads_back()) return peer_.place(chunk);
  Operation& operation = *chunk.operation;
  common_.chunks.free(chunk);
  --chunks_out_;
  on_piece_over(operation);
}

void Channel::on_piece_over(Operation& operation) {
  ++common_.events;
  if (--operation.pending > 0) return;
  if (failed() || operation.kind == Kind::get) return finish(operation);
  advance();
}

void Channel::finish(Operation& operation) {
  const Transfer& transfer = operation.transfer;
  static_cast<Hook<>&>(operation).unlink();
  operation.over = true;
  operation.status = status_;
  --open_;
  ++common_.events;
  peer_.stop_awaiting(Wait::send);
  if (transfer.size > 0) --transfer.local.segment->users;
  for (Segment* segment :
       {transfer.size > 0 ? transfer.remote.segment : nullptr, transfer.signal.segment}) {
    if (segment != nullptr && --remote(*segment).users == 0) release_if_unused(*segment);
  }
  if (operation.kind != Kind::get) {
    if (!failed()) peer_.count_sent(transfer.size);
    if (operation.kind == Kind::reply) common_.operations.free(operation);
    return;
  }
  if (!failed()) peer_.count_received(transfer.size);
  List<Operation, AmongGets>::remove(operation);
  for (Operation& later : common_.gets) {
    if (!failed()) break;
    if (later.kind != Kind::flush) continue;
    later.status = status_;
    later.channel = this;
  }
}

// ---- The rank's operations

Segment* Channel::find_segment(uint32_t index) const {
  const auto found = common_.segments.find(index);
  return found == common_.segments.end() ? nullptr : &found->second;
}

// Nothing is written unless all of it can be.
bool Channel::on_put(const wire::Put& put, wire::Bytes data) {
  const bool signals = put.signal_segment != 0 && put.signal_segment != wire::Put::ends_get;
  Segment* target = data.empty() ? nullptr : find_segment(put.segment);
  Segment* words = signals ? find_segment(put.signal_segment) : nullptr;
  if ((!data.empty() && (target == nullptr || !target->serves(put.offset, data.size()))) ||
      (signals && (words == nullptr || !words->serves(put.signal_offset, sizeof put.value) ||
                   reinterpret_cast<uintptr_t>(words->local.data + put.signal_offset) % 8 != 0))) {
    refuse();
    return true;
  }
  ++common_.events;
  GpuWork& work = common_.gpu_work;
  if (target != nullptr) {
    peer_.stream_rail().count_received(data.size());
    peer_.count_received(data.size());
    if (target->local.on_gpu) {
      work.writes.push_back({this, {target, put.offset}, data.size()});
      work.bytes.insert(work.bytes.end(), data.begin(), data.end());
    } else {
      std::memcpy(target->local.data + put.offset, data.data(), data.size());
      on_data_placed(data.size());
    }
  }
  if (common_.has_gpu) {
    for (Rail& rail : peer_.rails()) {
      if ((put.written_rails >> rail.index() & 1) == 0) continue;
      rail.note_arrival();
      work.written_rails |= 1U << rail.index();
    }
    if (signals) work.signals.push_back({{words, put.signal_offset}, put.value});
    if (!work.empty()) common_.on_gpu_work();
  } else if (signals) {
    std::atomic_ref(*reinterpret_cast<uint64_t*>(words->local.data + put.signal_offset))
        .fetch_add(put.value, std::memory_order_release);
  }
  return put.signal_segment != wire::Put::ends_get || end_get(put.value);
}

bool Channel::end_get(uint64_t number) {
  Operation* get = number <= UINT32_MAX ? common_.operations.at(number) : nullptr;
  if (get == nullptr || get->kind != Kind::get || get->channel != this || get->over ||
      get->pending > 0) {
    return false;
  }
  if (!get->transfer.local.segment->local.on_gpu) return finish(*get), true;
  common_.gpu_work.gets.push_back(get);
  ++get->pending;
  common_.on_gpu_work();
  return true;
}

void Channel::on_data_placed(size_t size) {
  consumed_ += size;
  if (their_id_ == 0 || consumed_ - consumed_told_ < most_unconsumed / 4) return;
  consumed_told_ = consumed_;
  stream_.append(wire::Consumed{their_id_, 0, consumed_});
}

bool Channel::on_consumed(const wire::Consumed& consumed, wire::Bytes /*tail*/) {
  their_consumed_ = consumed.bytes;
  ++common_.events;
  return consumed.bytes <= issued_bytes_;
}

bool Channel::on_get(const wire::Get& get, wire::Bytes /*tail*/) {
  Segment* source = find_segment(get.source_segment);
  Segment* target = find_segment(get.target_segment);
  if (source == nullptr || !source->serves(get.source_offset, get.size) || target == nullptr ||
      target->state == Segment::State::gone ||
      !fits(get.target_offset, get.size, remote(*target).size)) {
    refuse();
    return true;
  }
  start(Kind::reply, {.local = {source, get.source_offset},
                      .remote = {target, get.target_offset},
                      .size = get.size,
                      .value = get.number});
  advance();
  return true;
}

// Its later signals would vouch for data that was not written, so the channel has to end.
void Channel::refuse() {
  fail(Status::invalid_usage,
       format("An operation of rank {} was refused: it names memory that is not, or no longer, "
              "registered",
              rank_));
  log_failure();
}

// ---- Segments

void Channel::announce(const Segment& segment, bool ok) {
  if (their_id_ == 0) return;
  const LocalPart& local = segment.local;
  wire::SegmentInfo info{their_id_, segment.index, ok, local.on_gpu, local.size};
  if (!local.region) return stream_.append(info);
  std::array<std::byte, sizeof(wire::Keys)> space;
  info.address = local.region->address_of(local.data);
  stream_.append(info, peer_.rails().keys_of(*local.region, space));
}

void Channel::resend_keys() {
  for (const auto& [index, segment] : common_.segments) {
    if (segment.local.region && segment.state != Segment::State::gone) announce(segment, true);
  }
}

bool Channel::on_segment(const wire::SegmentInfo& info, wire::Bytes keys) {
  Segment* segment = find_segment(info.segment);
  if (segment == nullptr && info.segment == common_.last_segment + 1) {
    segment = &common_.segments[info.segment];
    segment->index = info.segment;
    segment->remotes.resize(common_.ranks);
  }
  if (segment == nullptr) return true;  // we have deregistered it
  RemotePart& part = remote(*segment);
  if (!std::exchange(part.known, true)) {
    part.ok = info.ok != 0;
    part.reachable = !keys.empty();
    part.on_gpu = info.on_gpu != 0;
    part.size = info.size;
    part.address = info.address;
  }
  return keys.empty() || wire::read_keys(part.keys, keys);
}

void Channel::withdraw(const Segment& segment, bool gone) {
  if (their_id_ != 0) stream_.append(wire::Withdraw{their_id_, segment.index, id_, gone});
  unresponsive_ |= gone;
}

bool Channel::on_withdraw(const wire::Withdraw& withdraw, wire::Bytes /*tail*/) {
  Segment* segment = find_segment(withdraw.segment);
  if (segment == nullptr || remote(*segment).users == 0) {
    stream_.append(wire::Release{withdraw.reply_channel, withdraw.segment});
  } else if (withdraw.gone != 0) {
    fail(Status::invalid_usage, format("Rank {} deregistered a segment in mid-transfer", rank_));
  } else {
    remote(*segment).release_owed = true;
  }
  if (segment != nullptr) remote(*segment).withdrawn = true;
  return true;
}

void Channel::release_if_unused(Segment& segment) {
  if (std::exchange(remote(segment).release_owed, false) && their_id_ != 0) {
    stream_.append(wire::Release{their_id_, segment.index});
  }
}

bool Channel::on_release(const wire::Release& release, wire::Bytes /*tail*/) {
  unresponsive_ = false;
  ++common_.events;
  if (Segment* segment = find_segment(release.segment)) remote(*segment).released = true;
  return true;
}

bool Channel::uses_local(const Segment& segment) const {
  const auto is_user = [&](const Operation& operation) {
    return operation.transfer.size > 0 && operation.transfer.local.segment == &segment;
  };
  return std::ranges::any_of(std::array{&unissued_, &issued_, &unsent_, &gets_},
                             [&](const auto* list) { return list->find(is_user) != nullptr; });
}

// ---- The end

void Channel::send_leave(wire::Leave::Reason reason) {
  if (their_id_ == 0 || peer_.failed()) return;
  stream_.append(wire::Leave{std::exchange(their_id_, 0), reason});
  must_deliver_ = peer_.mark_must_deliver();
}

void Channel::leave() {
  send_leave(wire::Leave::Reason::closed);
  left_ |= !failed();
  fail(Status::invalid_usage, "The group was closed with operations open");
}

bool Channel::on_leave(const wire::Leave& leave, wire::Bytes /*tail*/) {
  their_id_ = 0;
  left_ = leave.reason == wire::Leave::Reason::closed;
  const char* what = left_ ? "has left the group"
                     : leave.reason == wire::Leave::Reason::no_listener
                         ? "has no such listener: its handle is stale or damaged"
                         : "has given up on our operations; its log says why";
  fail(Status::remote_error, format("Rank {}, {}, {}", rank_, peer_.identity().text(), what));
  return true;
}

void Channel::fail(Status status, std::string cause) {
  if (failed()) return;
  for (Operation& operation : unsent_) {
    if (stream_.left() >= operation.leaves_at) finish(operation);
  }
  send_leave(wire::Leave::Reason::failed);
  their_id_ = 0;
  status_ = status;
  cause_ = std::move(cause);
  unlink();
  for (List<Operation>* list : {&unissued_, &issued_, &unsent_, &gets_}) {
    for (Operation& operation : *list) {
      operation.pending == 0 ? finish(operation) : failing_.push_back(operation);
    }
  }
  for (OperationChunk& chunk : chunks_) {
    if (chunk.with_lane()) chunk.link->withdraw();
    Peer::conclude(chunk, false);
  }
  // Until the rank has read that we have given up, it may go on writing to our segments.
  if (!left_) peer_.withdraw_exposed();
  peer_.request_tick();
}

Error Channel::failure() const {
  return {status_, "{}", cause_.empty() ? peer_.failure() : cause_};
}

void Channel::log_failure() {
  if (std::exchange(logged_, true)) return;
  if (cause_.empty()) return peer_.log_failure();
  log::warn("{}", cause_);
  record(EventKind::error, peer_.identity(), cause_);
}

}  // namespace weft::onesided
