// Sends parcels to one peer: it cuts each into chunks, writes those into the peer's memory against
// credit, and repeats what a link has lost.
#pragma once

#include "base/pool.h"
#include "parcel/compression.h"
#include "parcel/copies.h"
#include "parcel/credit.h"

namespace weft {

struct InParcel;
struct InTransfer;
struct OutgoingParcel;

struct ParcelChunk : Chunk, Hook<InParcel> {
  using Chunk::Chunk;

  OutgoingParcel* parcel;
  uint32_t offset;
  uint8_t index;
};

struct OutgoingParcel : Hook<>, Hook<InTransfer> {
  class Owner {
   public:
    // None of its chunks is left. Unless it was cancelled, all have arrived.
    virtual void on_parcel_over(OutgoingParcel& parcel) = 0;

   protected:
    ~Owner() = default;
  };

  // Whether all of it is confirmed, though a lane has yet to let go of some chunks.
  bool has_arrived() const {
    const auto is_open = [](const Chunk& chunk) { return chunk.state != Chunk::State::arrived; };
    return !cancelled && chunks.find(is_open) == nullptr;
  }

  Owner* owner = nullptr;    // it may let go at any time
  void* transfer = nullptr;  // the owner's
  const Credit::RemoteArea* area = nullptr;
  Extent place;
  KeptCopy copy;
  List<ParcelChunk, InParcel> chunks;  // that are not yet confirmed
  uint32_t number = 0;
  uint32_t chunk_size = 0;
  bool has_left = false;  // the kernel has had all of it
  bool cancelled = false;
  bool freed = false;  // by the peer
};

// A transfer that has more parcels to send, and no room for them.
class ParcelSource : public Hook<ParcelSource> {
 public:
  virtual void on_room() = 0;

 protected:
  ~ParcelSource() = default;
};

// The device's lock guards it.
class ParcelSender final : private ChunkOwner {
 public:
  struct Pools {
    Pool<OutgoingParcel> parcels{1 << 20};
    Pool<ParcelChunk> chunks{1 << 20};
    TimedCodec codec;
  };

  ParcelSender(Peer& peer, Credit& credit, Copies& copies, Pools& pools)
      : peer_(peer), credit_(credit), copies_(copies), pools_(pools) {}
  // No lane may have any of its chunks.
  ~ParcelSender();

  // Takes credit for a parcel of up to `size` bytes, or gives null. The caller then discards it, or
  // else describes or packs it, appends a record with the result, and sends it, with no other
  // parcel in between.
  OutgoingParcel* open(size_t size);
  // The same for a parcel that is sent from a copy of its own, and so needs nothing of its owner.
  OutgoingParcel* open_with_copy(size_t size);
  void discard(OutgoingParcel& parcel);
  wire::Parcel describe(OutgoingParcel& parcel, size_t size) const;
  // Fills the parcel's copy with `bytes`, compressed if they shrink, and encrypted if the peers
  // agree on that. Bytes that take no effort may lie in the copy already. `next` will follow them.
  wire::Parcel pack(OutgoingParcel& parcel, wire::Bytes bytes, Effort effort,
                    wire::Bytes next = {});
  void send(OutgoingParcel& parcel, std::byte* data, const Region* region);
  // No more of it is sent. A chunk that a lane has already goes on.
  static void cancel(OutgoingParcel& parcel);
  // For a peer that will confirm nothing more. No link may be left that could send a chunk.
  void release_copies() {
    for (OutgoingParcel& parcel : under_way_) parcel.copy.unlink();
  }

  void await_room(ParcelSource& source) {
    if (!source.linked()) waiting_.push_back(source);
  }
  void offer_room() {
    for (ParcelSource& source : waiting_) source.on_room();
  }

  uint32_t next_number() const { return next_number_; }
  // These two are about all the parcels before `number`.
  bool have_left(uint32_t number);
  bool have_arrived(uint32_t number) const {
    return under_way_.empty() || !wire::comes_before(under_way_.front().number, number);
  }

  // Records. False means that the peer broke the protocol.
  bool on_landed(const wire::ParcelLanded& landed, wire::Bytes);
  bool on_freed(const wire::ParcelFreed& freed, wire::Bytes);

 private:
  void launch(Chunk& chunk) override;
  void on_event(Chunk& /*chunk*/, const Event& /*event*/) override {}
  void on_over(Chunk& chunk, bool arrived) override;

  Peer& peer_;
  Credit& credit_;
  Copies& copies_;
  Pools& pools_;
  List<OutgoingParcel> under_way_;  // by number
  List<OutgoingParcel> arrived_;    // and not yet freed
  List<ParcelSource, ParcelSource> waiting_;
  uint32_t count_ = 0;
  uint32_t next_number_ = wire::first_parcel;
};

}  // namespace weft
