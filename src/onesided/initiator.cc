#include "onesided/initiator.h"

namespace weft::onesided {
namespace {

using Kind = Operation::Kind;

constexpr size_t most_chunks_out = 1024;

bool has_signal(const Operation& operation) {
  return operation.transfer.signal.segment != nullptr || operation.kind == Kind::reply;
}

}  // namespace

Operation& Initiator::start(Kind kind, const Transfer& transfer) {
  Operation& operation = group_.operations.make(kind, this, transfer);
  if (transfer.size > 0) {
    ++transfer.local.segment->users;
    ++partner_.part_of(*transfer.remote.segment).users;
  }
  if (transfer.signal.segment != nullptr) ++partner_.part_of(*transfer.signal.segment).users;
  if (kind == Kind::get) group_.gets.push_back(operation);
  ++open_;
  peer_.await(Wait::send);
  unissued_.push_back(operation);
  if (!linked()) group_.busy.push_back(*this);
  return operation;
}

void Initiator::advance() {
  while (!unissued_.empty() && issue(unissued_.front())) ++group_.events;
  while (!issued_.empty() && issued_.front().pending == 0) {
    Operation& operation = issued_.front();
    if (has_signal(operation)) send_put(operation, 0, {}, true, 0);
    // A write without a signal is over already.
    has_signal(operation) || operation.has_records ? written_.push_back(operation)
                                                   : unsent_.push_back(operation);
  }
  writer_.flush();
  for (Operation& operation : written_) {
    operation.leaves_at = writer_.end();
    unsent_.push_back(operation);
  }
  finish_sent();
  if (unissued_.empty() && unsent_.empty()) {
    unlink();
  } else if (!linked()) {
    group_.busy.push_back(*this);
  }
}

// Returns whether all of it has been issued. It has then moved to the next list.
bool Initiator::issue(Operation& operation) {
  const Transfer& transfer = operation.transfer;
  const bool gets = operation.kind == Kind::get;
  if (!gets && issued_bytes_ - their_consumed_ >= most_unconsumed) return false;
  if (transfer.size == 0) {
    gets ? finish(operation) : issued_.push_back(operation);
    return true;
  }
  const LocalPart& local = transfer.local.segment->local;
  const bool direct = !peer_.agreement().sealed && local.region != nullptr &&
                      partner_.part_of(*transfer.remote.segment).reachable;
  if (direct && (gets || local.on_gpu || !prefers_records(operation))) {
    if (!issue_chunks(operation, gets ? Op::Kind::read : Op::Kind::plain_write)) return false;
    (gets ? gets_ : issued_).push_back(operation);
    return true;
  }
  if (!gets) return issue_records(operation);
  writer_.flush();
  stream_.append(wire::Get{partner_.their_id(), group_.operations.index_of(operation),
                           transfer.remote.segment->index, transfer.local.segment->index,
                           transfer.remote.offset, transfer.local.offset, transfer.size});
  gets_.push_back(operation);
  return true;
}

// A write is done, and its signal can leave, only after a round trip.
bool Initiator::prefers_records(const Operation& put) const {
  const Agreement& agreement = peer_.agreement();
  const size_t size = put.transfer.size;
  return agreement.fits_stream(size) ||
         (agreement.has_parcels && size <= most_unconsumed / 2 &&
          peer_.gains_by_copying(Answer::confirmation, size, peer_.now()));
}

bool Initiator::issue_chunks(Operation& operation, Op::Kind kind) {
  if (chunks_out_ >= most_chunks_out) return false;
  const Transfer& transfer = operation.transfer;
  const LocalPart& local = transfer.local.segment->local;
  const size_t step = peer_.chunk_size(transfer.size);
  while (operation.issued < transfer.size) {
    OperationChunk& chunk =
        group_.chunks.make(static_cast<ChunkOwner&>(*this), kind, local.region.get(),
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

bool Initiator::issue_records(Operation& operation) {
  const Transfer& transfer = operation.transfer;
  const LocalPart& local = transfer.local.segment->local;
  const size_t most =
      peer_.agreement().frame_size - sizeof(wire::Frame) - wire::record_size<wire::Put>();
  GpuWork& work = group_.gpu_work;
  operation.has_records = true;
  while (operation.issued < transfer.size) {
    const uint64_t offset = operation.issued;
    const size_t size = std::min<uint64_t>(most, transfer.size - offset);
    if (issued_bytes_ - their_consumed_ >= most_unconsumed || !stream_.has_room() ||
        (local.on_gpu && work.read_bytes + size + GpuWork::gap > GpuWork::most_read)) {
      return false;
    }
    operation.issued += size;
    issued_bytes_ += size;
    if (local.on_gpu) {
      work.reads.push_back({&operation, offset, size});
      work.read_bytes += size + GpuWork::gap;
      ++operation.pending;
      group_.on_gpu_work();
      continue;
    }
    const bool ends = operation.issued == transfer.size && issued_.empty();
    send_put(operation, offset, {local.data + transfer.local.offset + offset, size}, ends,
             transfer.size - offset);
    if (ends) return written_.push_back(operation), true;
  }
  issued_.push_back(operation);
  return true;
}

void Initiator::send_put(const Operation& operation, uint64_t offset, wire::Bytes data,
                         bool with_signal, size_t at_hand) {
  const Transfer& transfer = operation.transfer;
  wire::Put put{partner_.their_id()};
  if (!data.empty()) {
    put.segment = transfer.remote.segment->index;
    put.offset = transfer.remote.offset + offset;
  }
  if (with_signal && has_signal(operation)) {
    put.signal_segment =
        operation.kind == Kind::reply ? wire::Put::ends_get : transfer.signal.segment->index;
    put.written_rails = std::exchange(written_rails_, 0);
    put.signal_offset = transfer.signal.offset;
    put.value = transfer.value;
  }
  issued_bytes_ += wire::record_size<wire::Put>();
  writer_.write(put, data, at_hand);
}

void Initiator::on_gpu_read(const GpuWork::Read& read, size_t read_in_all) {
  if (!partner_.failed()) {
    send_put(*read.operation, read.offset, {read.copy, read.size}, false, read_in_all);
    group_.busy.push_back(*this);
  }
  on_piece_over(*read.operation);
}

void Initiator::launch(Chunk& base) {
  auto& chunk = static_cast<OperationChunk&>(base);
  const Place& place = chunk.operation->transfer.remote;
  const RemotePart& part = partner_.part_of(*place.segment);
  chunk.address = part.address + place.offset + chunk.offset;
  chunk.key = part.keys[chunk.link->path().pair.theirs];
  chunk.link->submit(chunk);
}

// These operations succeed only once their data is in place. One that fails waits for the fence,
// because until then it may still land.
void Initiator::on_event(Chunk& base, const Event& event) {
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
    group_.gpu_work.written_rails |= 1U << path.rail.index();
    group_.gpu_work.gets.push_back(&operation);
    ++operation.pending;
    group_.on_gpu_work();
  }
  Peer::conclude(chunk, true);
  peer_.resume_placing();
}

// A signal that comes through another NIC could overtake a write that is still crossing the rank's
// bus, but a read through the write's NIC cannot. For GPU memory the rank's agent makes that read.
void Initiator::read_back(const OperationChunk& write) {
  Link& link = *write.link;
  Operation& operation = *write.operation;
  if (partner_.part_of(*operation.transfer.remote.segment).on_gpu || &link == stream_.link() ||
      !link.up()) {
    return;
  }
  OperationChunk& read =
      group_.chunks.make(static_cast<ChunkOwner&>(*this), Op::Kind::read, nullptr, nullptr, 1);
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

void Initiator::on_over(Chunk& base, bool arrived) {
  auto& chunk = static_cast<OperationChunk&>(base);
  if (!arrived && !partner_.failed() && !chunk.reads_back()) return peer_.place(chunk);
  Operation& operation = *chunk.operation;
  group_.chunks.free(chunk);
  --chunks_out_;
  const bool put_is_over = operation.pending == 1 && operation.kind != Kind::get;
  on_piece_over(operation);
  if (put_is_over && !partner_.failed()) advance();
}

void Initiator::on_piece_over(Operation& operation) {
  ++group_.events;
  if (--operation.pending == 0 && (partner_.failed() || operation.kind == Kind::get)) {
    finish(operation);
  }
}

void Initiator::finish(Operation& operation) {
  const Transfer& transfer = operation.transfer;
  static_cast<Hook<>&>(operation).unlink();
  operation.over.store(true, std::memory_order_relaxed);
  operation.status = partner_.status();
  --open_;
  ++group_.events;
  peer_.stop_awaiting(Wait::send);
  if (transfer.size > 0) --transfer.local.segment->users;
  for (Segment* segment :
       {transfer.size > 0 ? transfer.remote.segment : nullptr, transfer.signal.segment}) {
    if (segment != nullptr && --partner_.part_of(*segment).users == 0)
      directory_.release_if_owed(*segment);
  }
  if (operation.kind != Kind::get) {
    if (!partner_.failed()) peer_.count_sent(transfer.size);
    if (operation.kind == Kind::reply) group_.operations.free(operation);
    return;
  }
  if (!partner_.failed()) peer_.count_received(transfer.size);
  List<Operation, AmongGets>::remove(operation);
  for (Operation& later : group_.gets) {
    if (!partner_.failed()) break;
    if (later.kind != Kind::flush) continue;
    later.status = partner_.status();
    later.initiator = this;
  }
}

bool Initiator::end_get(uint64_t number) {
  Operation* get = number <= UINT32_MAX ? group_.operations.at(number) : nullptr;
  if (get == nullptr || get->kind != Kind::get || get->initiator != this || get->over ||
      get->pending > 0) {
    return false;
  }
  if (!get->transfer.local.segment->local.on_gpu) return finish(*get), true;
  group_.gpu_work.gets.push_back(get);
  ++get->pending;
  group_.on_gpu_work();
  return true;
}

bool Initiator::on_consumed(const wire::Consumed& consumed, wire::Bytes /*tail*/) {
  their_consumed_ = consumed.bytes;
  ++group_.events;
  return consumed.bytes <= issued_bytes_;
}

bool Initiator::uses_local(const Segment& segment) const {
  const auto is_user = [&](const Operation& operation) {
    return operation.transfer.size > 0 && operation.transfer.local.segment == &segment;
  };
  return std::ranges::any_of(std::array{&unissued_, &issued_, &written_, &unsent_, &gets_},
                             [&](const auto* list) { return list->find(is_user) != nullptr; });
}

void Initiator::finish_sent() {
  while (!unsent_.empty() && writer_.has_left(unsent_.front().leaves_at)) finish(unsent_.front());
}

void Initiator::on_failed() {
  unlink();
  writer_.discard();
  for (List<Operation>* list : {&unissued_, &issued_, &written_, &unsent_, &gets_}) {
    for (Operation& operation : *list) {
      operation.pending == 0 ? finish(operation) : failing_.push_back(operation);
    }
  }
  for (OperationChunk& chunk : chunks_) {
    if (chunk.with_lane()) chunk.link->withdraw();
    Peer::conclude(chunk, false);
  }
}

}  // namespace weft::onesided
