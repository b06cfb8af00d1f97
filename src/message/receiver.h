// The receiving end of a connection.
#pragma once

#include <list>
#include <memory_resource>
#include <span>

#include "message/connection.h"

namespace weft {

class Receiver;

// The receiver's part of a carrier: how a buffer is opened to chunks.
class ReceiveCarrier {
 public:
  // Room for the longest tail of a grant.
  using Tail = std::array<std::byte, 8 * sizeof(wire::Posting)>;

  // Opens the buffer, and completes its grant. Returns the grant's tail, which lies in `tail`.
  virtual wire::Bytes expose(Receiver& receiver, ReceiveBuffer& buffer, wire::Grant& grant,
                             Tail& tail) const = 0;
  // Undoes that, once no chunk can land any more.
  virtual void conceal(Receiver& receiver, ReceiveBuffer& buffer) const = 0;
  // False if the peer broke the protocol. `buffer` is null if it is no longer open.
  virtual bool on_size(Receiver& receiver, ReceiveBuffer* buffer, uint32_t size) const = 0;

  // These have no work for a carrier that posts nothing, or needs no keys.
  virtual void on_granted(Receiver& /*receiver*/, ReceiveBuffer& /*buffer*/) const {}
  virtual void on_grants_wanted(Receiver& /*receiver*/, ReceiveBuffer& /*buffer*/) const {}
  virtual void resend_keys(Receiver& /*receiver*/, ReceiveBuffer& /*buffer*/) const {}
  virtual void launch(Receiver& /*receiver*/, MessageChunk& /*chunk*/) const {}
  virtual void on_posted(Receiver& /*receiver*/, MessageChunk& /*chunk*/) const {}

 protected:
  ~ReceiveCarrier() = default;
};

class Receiver final : public Connection, private NicCopy::Owner, private IncomingParcel::Reader {
 public:
  // What the receivers from one peer know of its EarlyBudget.
  struct Account {
    EarlyBudget held;
    size_t in_grants = 0;  // what the grants that are being batched would give back
  };

  Receiver(Peer& peer, Pools& pools, uint32_t id, Account& account, uint32_t their_id,
           const ReceiveCarrier& carrier);
  ~Receiver() override;

  // Leaves `request` null when the caller should try again.
  Status post(std::span<const Buffer> buffers, Request*& request);
  void retire(Receive& receive) {
    count_retired();
    pools_.receives.free(receive);
  }

  // Null if all that has arrived is known to be visible on the GPU.
  Flush* flush(Region& region, const std::byte* target);
  bool done(const Flush& flush);
  bool has_failed_flush() const;
  void retire(Flush& flush);
  // Returns whether any is still reading.
  bool abandon_flushes();

  // What the peer sends. False means that it broke the protocol.
  bool on_eager(const wire::Eager& eager, wire::Bytes message);
  bool on_piece(const wire::Piece& piece, ParcelClaim parcel, wire::Bytes tail);
  bool on_ask(const wire::Ask& ask, wire::Bytes);
  bool on_size(const wire::Size& size, wire::Bytes);
  void on_close(const wire::Close& close) override;

  // As for a Service.
  void resend_keys();
  void confirm_landed();

  // For the carriers.
  uint32_t their_id() const { return their_id_; }
  bool grants_wanted() const { return grants_wanted_; }
  MessageChunk& add_chunk(ReceiveBuffer& buffer, size_t index, size_t offset, size_t size);
  void land(ReceiveBuffer& buffer, unsigned index, Link& link, size_t length);
  void finish_if_whole(ReceiveBuffer& buffer);

  bool uses(const Region& region) const override;
  bool copying() const override { return !copies_.empty(); }
  void drop_transfers() override;

 private:
  struct EarlyMessage {
    int tag;
    std::pmr::vector<std::byte> bytes;
    Assembly* assembly = nullptr;  // in place of the bytes
  };

  void launch(Chunk& chunk) override { carrier_.launch(*this, static_cast<MessageChunk&>(chunk)); }
  void on_event(Chunk& chunk, const Event& event) override;
  void on_over(Chunk& chunk, bool arrived) override;
  void on_copy_ended(NicCopy& copy, const Rail* rail) override;
  void on_parcel_chunk(IncomingParcel& parcel) override;
  void prepare_close(wire::Close& /*close*/) override { confirm_landed(); }
  void on_failed() override;
  bool revoke() override;

  void open(Receive& receive, unsigned slot, const Buffer& wish);
  void grant(ReceiveBuffer& buffer, bool expose);
  void want_grants();
  ReceiveBuffer* buffer_for(int tag, uint32_t number) const;
  Assembly& begin_assembly(const wire::Piece& first);
  void match(Assembly& assembly, ReceiveBuffer& buffer);
  void assemble(Assembly& assembly);
  void copy_into(ReceiveBuffer& buffer, wire::Bytes message);
  void copy_to_gpu(ReceiveBuffer& buffer, wire::Bytes message);
  void finish_eager(ReceiveBuffer& buffer, size_t size);
  void finish(ReceiveBuffer& buffer);
  void free(ReceiveBuffer& buffer);

  const ReceiveCarrier& carrier_;
  Account& account_;
  List<Receive> receives_;
  List<ReceiveBuffer> buffers_;
  List<Copy> copies_;
  List<Flush> flushes_;
  std::pmr::list<EarlyMessage> early_;
  std::pmr::list<Assembly> assemblies_;
  uint32_t next_message_ = wire::first_number;
  uint32_t next_number_ = wire::first_number;
  bool grants_wanted_ = true;
  size_t last_eager_size_ = 0;
  unsigned open_flushes_ = 0;
  bool has_unconfirmed_ = false;  // chunks have landed that no record has confirmed
  unsigned unflushed_rails_ = 0;  // a bit for each over which data has come since the last flush
  uint64_t confirmed_until_ = 0;  // the end, in the stream, of the last message's confirmations
  uint64_t filled_by_chunks_ = 0;
  uint64_t closes_after_ = 0;  // the sender has closed, having filled this many by chunks
};

inline Receiver& receiver_of(const ReceiveBuffer& buffer) {
  return static_cast<Receiver&>(buffer.receive.connection);
}

}  // namespace weft
