// The sending end of a connection.
//
// The receiver sends a grant for every buffer, in order, and each meets the oldest message with its
// tag. A message need not wait for that. A small one goes at once in the record stream, and a
// larger one as a parcel, where there are parcels. Its Send stays to take the grant that crosses
// it. A message that is compressed or encrypted goes in parcels even if it has its grant.
#pragma once

#include "message/connection.h"

namespace weft {

class Sender;

// The sender's part of a carrier: how a message that has met its grant becomes chunks on links.
class SendCarrier {
 public:
  // Stores what a grant's tail says. False if it is malformed.
  virtual bool read_grant(Sender& sender, Send& send, wire::Bytes tail) const = 0;
  // For a message that would fit the stream. `small_run` says that only such have come lately.
  virtual bool prefers_chunks(const Sender& sender, const Send& send, bool small_run) const = 0;
  virtual void begin(Sender& sender, Send& send) const = 0;
  // The scheduler has chosen a link for a chunk that the carrier placed.
  virtual void launch(MessageChunk& chunk) const = 0;
  // Whether a chunk that was lost is placed again. Otherwise the receiver asks for another.
  virtual bool repeats_chunks() const = 0;

  // Records that only one carrier has. False means that the peer broke the protocol.
  virtual bool on_new_keys(Send& /*send*/, wire::Bytes /*keys*/) const { return false; }
  virtual bool on_posted(Sender& /*sender*/, Send& /*send*/,
                         const wire::Posting& /*posting*/) const {
    return false;
  }

 protected:
  ~SendCarrier() = default;
};

class Sender final : public Connection, private OutgoingParcel::Owner, private ParcelSource {
 public:
  // `budget` is shared by all senders to the peer.
  Sender(Peer& peer, Pools& pools, uint32_t id, EarlyBudget& budget, uint64_t listener);
  ~Sender() override;

  bool connected() const { return carrier_ != nullptr; }

  // Leaves `request` null when the caller should try again.
  Status post(const Buffer& message, Request*& request);
  bool done(const Send& send) const { return send.finished && stream_.left() >= send.leaves_at; }
  void retire(Send& send) {
    count_retired();
    send.reported = true;
    free_if_spent(send);
  }
  // NCCL is waiting for `send`, and the device has nothing to do. So this is the time for copying,
  // where that saves waiting for the peer.
  void on_idle(Send& send) {
    if (agreement_.has_parcels && !failed()) hasten(send);
  }
  // NCCL is waiting for `send`, which is packed.
  void advance(Send& send);

  // Records. False means that the peer broke the protocol.
  bool on_opened(const wire::Opened& opened, const SendCarrier& carrier);
  bool on_grant(const wire::Grant& grant, wire::Bytes tail);
  bool on_rekey(const wire::Rekey& rekey, wire::Bytes keys);
  bool on_posted(const wire::Posted& posted, wire::Bytes);
  bool on_landed(const wire::Landed& landed, wire::Bytes);
  bool on_filled(const wire::Filled& filled, wire::Bytes);

  // For the carriers.
  MessageChunk& add_chunk(Send& send, Op::Kind kind, size_t index, size_t offset, size_t size) {
    MessageChunk& chunk =
        pools_.chunks.make(static_cast<ChunkOwner&>(*this), kind, nullptr, nullptr, size);
    send.chunks.push_back(chunk);
    chunk.send = &send;
    chunk.index = index;
    chunk.offset = offset;
    return chunk;
  }
  void announce_size(Send& send);
  // Whether a message that NCCL's thread could send had better be handed over all the same.
  bool is_worth_a_worker(size_t size) const {
    // A lone exchange, one send and one receive, is quickest on the thread that is already there.
    return peer_.uses_workers() && size > tuning_.inline_max / 2 && pools_.open_requests > 2;
  }

  bool uses(const Region& region) const override;
  void drop_transfers() override;

 private:
  void launch(Chunk& chunk) override { carrier_->launch(static_cast<MessageChunk&>(chunk)); }
  void on_event(Chunk& chunk, const Event& event) override;
  void on_over(Chunk& chunk, bool arrived) override;
  void on_parcel_over(OutgoingParcel& parcel) override;
  void on_room() override;
  void prepare_close(wire::Close& close) override { close.messages = delivered_in_chunks_; }
  void on_failed() override;
  void stop_lingering() override;
  bool revoke() override;

  bool go_early(Send& send);
  bool go_in_parcel(Send& send);
  void choose_packing(Send& send);
  bool send_piece(Send& send);
  void send_pieces(Send& send);
  void hasten(Send& send);
  void hold(Send& send);
  void ask_for_grants();
  void count_small(size_t size);
  void start(Send& send);
  void send_eagerly(Send& send, uint32_t number);
  void confirm(Send& send, const wire::ChunkSet& chunks);
  static void confirm(MessageChunk& chunk);
  void finish(Send& send);
  void finish_unconfirmed(Send& send);
  void on_delivery_over(Send& send);
  void return_budget();
  void free_if_spent(Send& send) {
    if (send.reported && send.has_grant && !send.unconfirmed) pools_.sends.free(send);
  }
  void free_spent();
  void free(Send& send);
  Send* granted(uint32_t number) const;

  const Tuning& tuning_;
  EarlyBudget& budget_;
  const SendCarrier* carrier_ = nullptr;
  List<Send> grants_;  // without a message
  List<Send> early_;   // messages that have left without a grant
  List<Send> held_;  // and those that wait for one; each is younger than the early ones of its tag
  List<Send> matched_;
  List<Send, HasMorePieces> unpacked_;  // those of the early and matched that wait for room
  List<Send> spent_;                    // to be freed, once no loop is going through their chunks
  unsigned idle_grants_ = 0;
  uint32_t next_number_ = wire::first_number;
  uint32_t next_message_ = wire::first_number;
  unsigned small_run_ = 0;     // small messages in a row
  bool grants_wanted_ = true;  // as the receiver was last told
  uint64_t delivered_in_chunks_ = 0;
};

}  // namespace weft
