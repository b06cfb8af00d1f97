#include "parcel/parcel_receiver.h"

#include "base/cold_copy.h"
#include "base/log.h"

namespace weft {

// Whoever is on the path can write to the credit at any time. So it is a copy that is checked and
// decrypted, and nothing leaves that copy before its tag has been checked.
wire::Bytes IncomingParcel::open() const {
  Peer& peer = receiver_.peer_;
  if (peer.cipher() == nullptr) return bytes_;
  const std::span copy = receiver_.set_.opened_.take(bytes_.size());
  std::memcpy(copy.data(), bytes_.data(), bytes_.size());
  if (peer.cipher()->open(seal_, {}, copy, copy.data())) return copy;
  peer.fail_for_forgery();
  return {};
}

bool IncomingParcel::unpack_to(std::span<std::byte> target) {
  Peer& peer = receiver_.peer_;
  if (!compressed_ && target.size() != bytes_.size()) return peer.reject("parcel"), false;
  if (!compressed_ && peer.cipher() == nullptr) {
    for (size_t index = 0, offset = 0; offset < bytes_.size(); ++index, offset += chunk_size_) {
      if (!landed_[index] || copied_[index]) continue;
      copied_[index] = true;
      copy_part(&target[offset], &bytes_[offset],
                std::min<size_t>(chunk_size_, bytes_.size() - offset), bytes_.size());
    }
    return is_whole();
  }
  const wire::Bytes opened = is_whole() ? open() : wire::Bytes();
  if (opened.empty()) return false;
  if (!compressed_)
    return copy_part(target.data(), opened.data(), opened.size(), opened.size()), true;
  if (target.size() <= least_area(peer.agreement()) &&
      receiver_.codec_.decompress(opened, target, peer)) {
    return true;
  }
  peer.reject("parcel");
  return false;
}

void IncomingParcel::Free::operator()(IncomingParcel* parcel) const noexcept {
  parcel->receiver_.free(*parcel);
}

ParcelReceiver::~ParcelReceiver() {
  for (IncomingParcel& parcel : arriving_) set_.parcels_.free(parcel);
  for (const LocalArea& area : areas_) set_.owners_.erase(area.number);
}

// ---- Credit

// The largest budget has fewer areas than there are numbers.
uint16_t ParcelReceiver::Set::add_area(ParcelReceiver& owner) {
  do {
    last_area_ = (last_area_ + 1) % wire::CompletionData::area_numbers;
  } while (!owners_.emplace(last_area_, &owner).second);
  return last_area_;
}

// Its pages cost nothing until the peer writes to them.
void ParcelReceiver::offer_credit() {
  if (!peer_.agreement().has_parcels || !areas_.empty()) return;
  const size_t least = least_area(peer_.agreement());
  MemoryBudget& budget = peer_.resources().credit;
  give(budget.take(least, std::clamp(peer_.window(), 8 * least, 64 * least), budget.whole() / 2),
       true);
}

bool ParcelReceiver::on_want(const wire::WantCredit& want, wire::Bytes /*tail*/) {
  if (!peer_.agreement().has_parcels) return false;
  const size_t least = std::max<size_t>(want.least, least_area(peer_.agreement()));
  if (!give(peer_.resources().credit.take(least, want.size, credit_), false)) {
    peer_.stream().append(wire::Credit{});
  }
  return true;
}

bool ParcelReceiver::give(MemoryBudget::Share share, bool standing) {
  if (share.size() == 0 || areas_.size() == wire::max_areas) return false;
  try {
    areas_.emplace_back(std::move(share), peer_.rails().registrar());
  } catch (const Error& error) {
    log::info("{} gets no more credit: {}", peer_.identity().text(), error.what());
    return false;
  }
  LocalArea& area = areas_.back();
  area.number = set_.add_area(*this);
  credit_ += area.pages.size();
  std::array<std::byte, sizeof(wire::Keys)> space;
  peer_.stream().append(
      wire::Credit{area.number, standing, static_cast<uint32_t>(area.pages.size()),
                   area.region.address_of(area.pages.data())},
      peer_.rails().keys_of(area.region, space));
  return true;
}

void ParcelReceiver::resend_keys() {
  std::array<std::byte, sizeof(wire::Keys)> space;
  for (const LocalArea& area : areas_) {
    peer_.stream().append(wire::CreditKeys{area.number}, peer_.rails().keys_of(area.region, space));
  }
}

std::list<ParcelReceiver::LocalArea>::iterator ParcelReceiver::find_area(uint32_t number) {
  return std::ranges::find(areas_, number, &LocalArea::number);
}

void ParcelReceiver::free_area(std::list<LocalArea>::iterator area) {
  set_.owners_.erase(area->number);
  credit_ -= area->pages.size();
  areas_.erase(area);
}

void ParcelReceiver::free_empty_areas() {
  for (auto next = areas_.begin(); next != areas_.end();) {
    if (const auto area = next++; area->parcels == 0) free_area(area);
  }
}

bool ParcelReceiver::on_return(const wire::ReturnCredit& record, wire::Bytes /*tail*/) {
  const auto area = find_area(record.area);
  if (area == areas_.end() || area->parcels > 0) return false;
  free_area(area);
  offer_credit();
  return true;
}

// ---- Parcels

// Null for a parcel that has been freed, or one too many.
IncomingParcel* ParcelReceiver::find_or_add(uint32_t number) {
  IncomingParcel* parcel =
      arriving_.find([&](const IncomingParcel& other) { return other.number_ == number; });
  if (parcel != nullptr || wire::comes_before(number, next_claim_)) return parcel;
  if (count_ == wire::max_parcels) return peer_.fail_for_overrun(), nullptr;
  parcel = &set_.parcels_.make(*this, number);
  arriving_.push_back(*parcel);
  ++count_;
  return parcel;
}

ParcelClaim ParcelReceiver::claim(const wire::Parcel& place) {
  const auto area = find_area(place.area);
  if (area == areas_.end() || uint64_t{place.offset} + place.size > area->pages.size()) {
    return peer_.fail_for_overrun(), nullptr;
  }
  if (place.size == 0 || uint64_t{place.chunk_size} * wire::max_chunks < place.size) {
    return peer_.reject("parcel"), nullptr;
  }
  ParcelClaim parcel(find_or_add(next_claim_));
  if (!parcel) return nullptr;
  ++next_claim_;
  ++area->parcels;
  parcel->area_ = place.area;
  parcel->bytes_ = {area->pages.data() + place.offset, place.size};
  parcel->chunk_size_ = place.chunk_size;
  parcel->compressed_ = place.compressed != 0;
  parcel->seal_ = place.seal;
  if ((parcel->landed_ >> parcel->chunk_count()).any()) return peer_.reject("chunk"), nullptr;
  if (parcel->is_whole()) parcel->unlink();
  return parcel;
}

void ParcelReceiver::Set::on_chunk_written(const wire::CompletionData& data) {
  const auto found = owners_.find(data.area());
  if (found == owners_.end()) return;
  ParcelReceiver& owner = *found->second;
  try {
    owner.on_chunk_written(data);
  } catch (const std::exception& error) {
    owner.peer_.fail(Status::system_error, error.what());
  }
}

// A chunk is confirmed even if its parcel has been freed, since the peer waits to use its place.
void ParcelReceiver::on_chunk_written(const wire::CompletionData& data) {
  Link* link = peer_.link(data.link);
  if (link == nullptr) return peer_.reject("chunk");
  link->on_chunk_landed();
  if (peer_.failed()) return;
  const uint32_t number = data.parcel(next_claim_);
  peer_.stream().append(wire::ParcelLanded{number, data.index}, {}, Due::when_idle);
  IncomingParcel* parcel = find_or_add(number);
  if (parcel == nullptr) return;
  parcel->landed_[data.index] = true;
  parcel->rails_[data.index] = link->path().rail.index();
  if (parcel->bytes_.empty()) return;
  if (data.index >= parcel->chunk_count()) return peer_.reject("chunk");
  if (parcel->is_whole()) parcel->unlink();
  if (parcel->reader_ != nullptr) parcel->reader_->on_parcel_chunk(*parcel);
}

void ParcelReceiver::free(IncomingParcel& parcel) {
  const uint32_t number = parcel.number_;
  // The completions give no lengths, so the rails' bytes are counted now.
  for (size_t index = 0, left = parcel.bytes_.size(); left > 0; ++index) {
    const size_t size = std::min<size_t>(left, parcel.chunk_size_);
    if (parcel.landed_[index]) peer_.rails()[parcel.rails_[index]].count_received(size);
    left -= size;
  }
  --find_area(parcel.area_)->parcels;
  --count_;
  set_.parcels_.free(parcel);
  try {
    if (!peer_.failed()) peer_.stream().append(wire::ParcelFreed{number}, {}, Due::when_idle);
  } catch (const std::exception& error) {
    peer_.fail(Status::system_error, error.what());
  }
}

}  // namespace weft
