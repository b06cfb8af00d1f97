#include "onesided/put_writer.h"

namespace weft::onesided {

void PutWriter::write(const wire::Put& put, wire::Bytes data, size_t at_hand) {
  const Agreement& agreement = peer_.agreement();
  const size_t size = wire::record_size<wire::Put>(data.size());
  if (parcel_ != nullptr && filled_ + size > parcel_->copy.size) flush();
  if (parcel_ == nullptr && agreement.has_parcels && at_hand > agreement.frame_size) {
    parcel_ = parcels_.sender.open_with_copy(least_area(agreement));
  }
  if (parcel_ == nullptr) {
    peer_.stream().append(put, data);
    peer_.stream_rail().count_sent(data.size());
    end_.position = peer_.mark_must_deliver();
    return;
  }
  wire::store_record(parcel_->copy.data + filled_, put, data);
  filled_ += size;
  channel_ = put.channel;
}

void PutWriter::flush() {
  if (parcel_ == nullptr) return;
  const wire::Bytes records(parcel_->copy.data, filled_);
  peer_.stream().append(
      wire::Puts{channel_, 0, parcels_.sender.pack(*parcel_, records, Effort::none)});
  OutgoingParcel& parcel = *std::exchange(parcel_, nullptr);
  filled_ = 0;
  parcels_.sender.send(parcel, parcel.copy.data, nullptr);
  end_ = {peer_.mark_must_deliver(), parcels_.sender.next_number()};
}

void PutWriter::discard() {
  if (parcel_ != nullptr) parcels_.sender.discard(*std::exchange(parcel_, nullptr));
  filled_ = 0;
}

}  // namespace weft::onesided
