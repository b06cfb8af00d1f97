// What lets bytes cross to one peer in a single trip, where the CPU moves them anyway.
//
// A parcel is a run of bytes that leaves before its place at the peer is known. It goes over all
// links into memory that the peer has set aside, its credit, and is copied from there.
// Bytes that are compressed or encrypted cross in parcels too.
#pragma once

#include "parcel/parcel_receiver.h"
#include "parcel/parcel_sender.h"

namespace weft {

// The device's lock guards it.
class Parcels final : public Service {
 public:
  Parcels(Peer& peer, ParcelSender::Pools& pools, ParcelReceiver::Set& receivers)
      : credit(peer),
        copies(peer),
        compression(peer, pools.codec),
        sender(peer, credit, copies, pools),
        receiver(peer, receivers, pools.codec) {}

  static Parcels& of(const Peer& peer) {
    return static_cast<Parcels&>(peer.service(wire::Layer::parcel));
  }

  bool on_record(const wire::Record& record) override;
  void resend_keys() override { receiver.resend_keys(); }
  void check(Time now) override {
    credit.return_idle(now);
    copies.free_idle(now);
    compression.check(now);
    sender.offer_room();
  }
  // What has arrived stays, for the receives that are still to come.
  void on_peer_failed(Status /*status*/) override {}
  void check_after_failure(Time now) override {
    sender.release_copies();
    copies.free_idle(now);
    receiver.free_empty_areas();
  }
  bool unused() const override { return true; }

  Credit credit;
  Copies copies;
  Compression compression;
  ParcelSender sender;
  ParcelReceiver receiver;

 private:
  bool read(const wire::Record& record);
};

}  // namespace weft
