#include "parcel/parcel_sender.h"

#include "wire/completion_data.h"

namespace weft {
namespace {

auto has_number(uint32_t number) {
  return [number](const OutgoingParcel& parcel) { return parcel.number == number; };
}

// Concluding the last chunk may end the parcel, and its list of chunks with it.
template <class Predicate>
void conclude_chunks(OutgoingParcel& parcel, bool arrived, Predicate matches) {
  std::array<ParcelChunk*, wire::max_chunks> chosen;
  size_t count = 0;
  for (ParcelChunk& chunk : parcel.chunks) {
    if (matches(chunk)) chosen.at(count++) = &chunk;
  }
  for (ParcelChunk* chunk : std::span(chosen).first(count)) Peer::conclude(*chunk, arrived);
}

}  // namespace

ParcelSender::~ParcelSender() {
  for (List<OutgoingParcel>* list : {&under_way_, &arrived_}) {
    for (OutgoingParcel& parcel : *list) {
      for (ParcelChunk& chunk : parcel.chunks) pools_.chunks.free(chunk);
      discard(parcel);
    }
  }
}

// Completion data has only the low half of a number, so those under way must be close together.
OutgoingParcel* ParcelSender::open(size_t size) {
  if (count_ == wire::max_parcels || !have_arrived(next_number_ - wire::max_parcels))
    return nullptr;
  OutgoingParcel& parcel = pools_.parcels.make();
  ++count_;
  parcel.area = credit_.take(parcel.place, size);
  if (parcel.area != nullptr) return &parcel;
  discard(parcel);
  return nullptr;
}

OutgoingParcel* ParcelSender::open_with_copy(size_t size) {
  OutgoingParcel* parcel = open(size);
  if (parcel == nullptr || copies_.reserve(parcel->copy, size)) return parcel;
  discard(*parcel);
  return nullptr;
}

void ParcelSender::discard(OutgoingParcel& parcel) {
  pools_.parcels.free(parcel);
  --count_;
}

wire::Parcel ParcelSender::describe(OutgoingParcel& parcel, size_t size) const {
  parcel.place.size = size;
  parcel.chunk_size = peer_.parcel_chunk_size(size);
  return {parcel.area->terms.area, static_cast<uint32_t>(parcel.place.offset),
          static_cast<uint32_t>(size), parcel.chunk_size};
}

wire::Parcel ParcelSender::pack(OutgoingParcel& parcel, wire::Bytes bytes, Effort effort,
                                wire::Bytes next) {
  std::byte* const copy = parcel.copy.data;
  const size_t worthwhile = bytes.size() - bytes.size() / 32;
  const size_t compressed =
      effort != Effort::none ? pools_.codec.compress(bytes, effort, {copy, worthwhile}, next, peer_)
                             : 0;
  if (compressed > 0) bytes = {copy, compressed};
  wire::Parcel record = describe(parcel, parcel.copy.size = bytes.size());
  record.compressed = compressed > 0;
  Cipher* const cipher = peer_.cipher();
  if (cipher != nullptr) {
    record.seal = cipher->seal({}, bytes, copy);
  } else if (bytes.data() != copy) {
    std::memcpy(copy, bytes.data(), bytes.size());
  }
  // Such a parcel is of use only when it is whole, so short chunks would gain nothing.
  if (cipher != nullptr || compressed > 0) {
    record.chunk_size = parcel.chunk_size = peer_.chunk_size(bytes.size());
  }
  return record;
}

void ParcelSender::send(OutgoingParcel& parcel, std::byte* data, const Region* region) {
  parcel.number = next_number_++;
  under_way_.push_back(parcel);
  const size_t size = parcel.place.size;
  for (size_t index = 0, offset = 0; offset < size; ++index, offset += parcel.chunk_size) {
    ParcelChunk& chunk =
        pools_.chunks.make(static_cast<ChunkOwner&>(*this), Op::Kind::write, region, data + offset,
                           std::min<size_t>(parcel.chunk_size, size - offset));
    parcel.chunks.push_back(chunk);
    chunk.parcel = &parcel;
    chunk.offset = offset;
    chunk.index = index;
    chunk.small = size <= peer_.tuning().inline_max;
    // The record follows the first chunk, so the receiver can copy that while the others cross.
    if (index == 1) peer_.stream().send();
    peer_.place(chunk);
  }
}

void ParcelSender::launch(Chunk& base) {
  auto& chunk = static_cast<ParcelChunk&>(base);
  const OutgoingParcel& parcel = *chunk.parcel;
  const wire::Credit& terms = parcel.area->terms;
  Link& link = *chunk.link;
  chunk.address = terms.address + parcel.place.offset + chunk.offset;
  chunk.key = parcel.area->keys[link.path().pair.theirs];
  chunk.completion_data =
      wire::CompletionData::of_parcel(terms.area, parcel.number, link.index(), chunk.index).pack();
  link.submit(chunk);
}

// A chunk that has been launched stays until it is confirmed or fenced. Until then it may land, so
// its place cannot go to another parcel.
void ParcelSender::cancel(OutgoingParcel& parcel) {
  parcel.cancelled = true;
  conclude_chunks(parcel, false,
                  [](const Chunk& chunk) { return chunk.state == Chunk::State::waiting; });
}

bool ParcelSender::have_left(uint32_t number) {
  for (OutgoingParcel& parcel : under_way_) {
    if (!wire::comes_before(parcel.number, number)) break;
    parcel.has_left = parcel.has_left || parcel.cancelled || all_are_sent(parcel.chunks);
    if (!parcel.has_left) return false;
  }
  return true;
}

bool ParcelSender::on_landed(const wire::ParcelLanded& landed, wire::Bytes /*tail*/) {
  OutgoingParcel* parcel = under_way_.find(has_number(landed.parcel));
  if (parcel == nullptr) return true;  // a provider may repeat a completion
  conclude_chunks(*parcel, true, [&](const ParcelChunk& chunk) {
    return chunk.index == landed.chunk && chunk.under_way();
  });
  peer_.resume_placing();
  return true;
}

void ParcelSender::on_over(Chunk& base, bool arrived) {
  auto& chunk = static_cast<ParcelChunk&>(base);
  OutgoingParcel& parcel = *chunk.parcel;
  if (!arrived && !parcel.cancelled) return peer_.place(chunk);
  pools_.chunks.free(chunk);
  if (!parcel.chunks.empty()) return;
  parcel.copy.unlink();
  arrived_.push_back(parcel);
  if (parcel.owner != nullptr) parcel.owner->on_parcel_over(parcel);
  if (parcel.freed) discard(parcel);
}

bool ParcelSender::on_freed(const wire::ParcelFreed& freed, wire::Bytes /*tail*/) {
  if (OutgoingParcel* parcel = arrived_.find(has_number(freed.parcel))) {
    discard(*parcel);
    return true;
  }
  OutgoingParcel* parcel = under_way_.find(has_number(freed.parcel));
  return parcel != nullptr && !std::exchange(parcel->freed, true);
}

}  // namespace weft
