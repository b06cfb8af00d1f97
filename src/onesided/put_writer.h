// Sends a channel's Put records. A few go in the record stream. Many go together in parcels, which
// use all links and their workers.
#pragma once

#include "onesided/operation.h"
#include "parcel/parcels.h"
#include "wire/onesided_records.h"

namespace weft::onesided {

// The device's lock guards it.
class PutWriter {
 public:
  explicit PutWriter(Peer& peer) : peer_(peer), parcels_(Parcels::of(peer)) {}
  PutWriter(const PutWriter&) = delete;
  ~PutWriter() { discard(); }

  // The record fits a frame. `at_hand` is how much data there is to write before the next `flush`.
  void write(const wire::Put& put, wire::Bytes data, size_t at_hand);
  void flush();
  // Drops what has not been flushed.
  void discard();

  // The end of what has been flushed.
  const Mark& end() const { return end_; }
  bool has_left(const Mark& mark) const {
    return peer_.stream().left() >= mark.position &&
           (!mark.parcel || parcels_.sender.have_left(*mark.parcel));
  }
  bool has_arrived() const {
    return peer_.has_stream_up_to(end_.position) &&
           (!end_.parcel || parcels_.sender.have_arrived(*end_.parcel));
  }

 private:
  Peer& peer_;
  Parcels& parcels_;
  OutgoingParcel* parcel_ = nullptr;  // that is being filled
  size_t filled_ = 0;
  uint32_t channel_ = 0;
  Mark end_;
};

}  // namespace weft::onesided
