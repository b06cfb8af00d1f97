// Receives one peer's parcels: it gives the credit for them, confirms their chunks, and holds each
// parcel until the layer above has used it.
#pragma once

#include <functional>
#include <list>
#include <unordered_map>

#include "base/pool.h"
#include "base/scratch.h"
#include "parcel/area.h"
#include "parcel/compression.h"
#include "wire/completion_data.h"

namespace weft {

class ParcelReceiver;

// Its chunks may land before the record that says what it is.
class IncomingParcel : public Hook<> {
 public:
  class Reader {
   public:
    virtual void on_parcel_chunk(IncomingParcel& parcel) = 0;

   protected:
    ~Reader() = default;
  };
  struct Free {
    void operator()(IncomingParcel* parcel) const noexcept;
  };

  IncomingParcel(ParcelReceiver& receiver, uint32_t number)
      : receiver_(receiver), number_(number) {}

  void tell(Reader& reader, void* transfer = nullptr) { reader_ = &reader, transfer_ = transfer; }
  void* transfer() const { return transfer_; }
  bool is_whole() const { return landed_.count() == chunk_count(); }
  // Whether these bytes lie in the parcel, and so last as long as its claim.
  bool holds(wire::Bytes bytes) const {
    return std::less_equal()(bytes_.data(), bytes.data()) &&
           std::less_equal()(bytes.data() + bytes.size(), bytes_.data() + bytes_.size());
  }

  // These two fail the peer if the bytes are not what they should be.
  // The bytes of a whole parcel, decrypted, until the next is opened. Empty on failure.
  wire::Bytes open() const;
  // Writes to `target` what has landed and is fit to be read, each byte once. Returns whether all
  // is there.
  bool unpack_to(std::span<std::byte> target);

 private:
  friend class ParcelReceiver;

  size_t chunk_count() const { return divide_up(bytes_.size(), chunk_size_); }

  ParcelReceiver& receiver_;
  const uint32_t number_;
  uint32_t area_ = 0;
  uint32_t chunk_size_ = 0;
  wire::Bytes bytes_;  // empty until it is claimed
  bool compressed_ = false;
  wire::Seal seal_{};
  wire::ChunkSet landed_;
  wire::ChunkSet copied_;
  std::array<uint8_t, wire::max_chunks> rails_{};  // over which each chunk has landed
  Reader* reader_ = nullptr;
  void* transfer_ = nullptr;  // the reader's
};

// When this ends, the peer has its credit back.
using ParcelClaim = std::unique_ptr<IncomingParcel, IncomingParcel::Free>;

// The device's lock guards it.
class ParcelReceiver {
 public:
  // What those of one device share.
  class Set {
   public:
    void on_chunk_written(const wire::CompletionData& data);

   private:
    friend class IncomingParcel;
    friend class ParcelReceiver;

    uint16_t add_area(ParcelReceiver& owner);

    Pool<IncomingParcel> parcels_{1 << 20};
    std::unordered_map<uint32_t, ParcelReceiver*> owners_;  // by area
    uint16_t last_area_ = 0;
    Scratch opened_;
  };

  ParcelReceiver(Peer& peer, Set& set, TimedCodec& codec) : peer_(peer), set_(set), codec_(codec) {}
  // No link may be left that could write to an area, and no claim.
  ~ParcelReceiver();

  // Lets a peer that is about to send do so at once, if much of the budget is free.
  void offer_credit();
  size_t credit() const { return credit_; }
  // Call it for every parcel, in the order of their records. Null means that the peer has failed.
  ParcelClaim claim(const wire::Parcel& place);
  void resend_keys();
  // For a peer that can no longer return its credit. No link may be left that could write to it.
  void free_empty_areas();

  // Records. False means that the peer broke the protocol.
  bool on_want(const wire::WantCredit& want, wire::Bytes);
  bool on_return(const wire::ReturnCredit& record, wire::Bytes);

 private:
  friend class IncomingParcel;

  struct LocalArea {
    LocalArea(MemoryBudget::Share taken, Registrar& registrar)
        : share(std::move(taken)),
          pages(share.size()),
          region(registrar, {.memory = {pages.data(), pages.size()}, .writable = true}) {}

    MemoryBudget::Share share;
    Pages pages;
    Region region;
    uint16_t number = 0;
    size_t parcels = 0;  // that are claimed
  };

  bool give(MemoryBudget::Share share, bool standing);
  std::list<LocalArea>::iterator find_area(uint32_t number);
  void free_area(std::list<LocalArea>::iterator area);
  IncomingParcel* find_or_add(uint32_t number);
  void on_chunk_written(const wire::CompletionData& data);
  void free(IncomingParcel& parcel);

  Peer& peer_;
  Set& set_;
  TimedCodec& codec_;
  std::list<LocalArea> areas_;
  size_t credit_ = 0;
  List<IncomingParcel> arriving_;  // not yet both whole and claimed
  uint32_t count_ = 0;
  uint32_t next_claim_ = wire::first_parcel;
};

}  // namespace weft
