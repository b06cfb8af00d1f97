#include "message/carriers.h"

#include "base/rounding.h"

namespace weft {
namespace {

class TaggedSending final : public SendCarrier {
  bool read_grant(Sender& sender, Send& send, wire::Bytes tail) const override {
    while (const auto posting = wire::take<wire::Posting>(tail)) {
      if (!on_posted(sender, send, *posting)) return false;
    }
    return tail.empty();
  }

  bool on_posted(Sender& sender, Send& send, const wire::Posting& posting) const override {
    Peer& peer = sender.peer();
    Link* link = peer.link(posting.link);
    if (link == nullptr || posting.index >= posting.count || posting.count > wire::max_chunks ||
        posting.size > peer.agreement().largest_transfer ||
        uint64_t{posting.offset} + posting.size > send.room) {
      return false;
    }
    const bool begun = send.has_message && send.has_grant;
    // The receiver posts again what it lost with a link, perhaps before the message is here.
    for (MessageChunk& old : send.chunks) {
      if (!begun && old.index == posting.index) sender.pools().chunks.free(old);
    }
    send.chunk_count = posting.count;
    MessageChunk& chunk =
        sender.add_chunk(send, Op::Kind::tagged_send, posting.index, posting.offset, posting.size);
    chunk.key = posting.tag;
    chunk.link = link;
    chunk.epoch = posting.epoch;
    if (begun) answer(sender, chunk);
    return true;
  }

  // Going in the stream has the posted receives cancelled. That pays only in a run of small
  // messages, during which the receiver posts no more.
  bool prefers_chunks(const Sender& /*sender*/, const Send& send, bool small_run) const override {
    return !send.chunks.empty() && !small_run;
  }

  void begin(Sender& sender, Send& send) const override {
    if (send.address == wire::Grant::deferred && send.chunk_count == 0) sender.announce_size(send);
    for (MessageChunk& chunk : send.chunks) answer(sender, chunk);
  }

  // The receiver chooses the links, and posts again what is lost.
  void launch(MessageChunk& /*chunk*/) const override {}
  bool repeats_chunks() const override { return false; }

  // Sends what the receiver has posted for, unless its link has gone down since.
  static void answer(Sender& sender, MessageChunk& chunk) {
    Link& link = *chunk.link;
    if (!link.up() || link.epoch() != chunk.epoch) return sender.pools().chunks.free(chunk);
    const Send& send = *chunk.send;
    const uint32_t offset = std::min(send.size, chunk.offset);
    chunk.data = send.data + offset;
    chunk.size = std::min<size_t>(chunk.size, send.size - offset);
    chunk.region = send.region.get();
    link.submit(chunk);
  }
};

wire::Posting posting_of(const MessageChunk& chunk) {
  return {chunk.key,
          chunk.offset,
          static_cast<uint32_t>(chunk.size),
          chunk.epoch,
          static_cast<uint16_t>(chunk.link->index()),
          chunk.index,
          chunk.buffer->chunk_count};
}

class TaggedReceiving final : public ReceiveCarrier {
  wire::Bytes expose(Receiver& receiver, ReceiveBuffer& buffer, wire::Grant& grant,
                     Tail& tail) const override {
    buffer.deferred = !receiver.grants_wanted() || !receiver.pools().tags.may_post_ahead();
    if (buffer.deferred) {
      grant.address = wire::Grant::deferred;
      return {};
    }
    post_ahead(receiver, buffer);
    // A frame may be too short for more postings than these; the rest follow the grant.
    size_t size = 0;
    for (MessageChunk& chunk : buffer.chunks) {
      if (chunk.state != Chunk::State::posted || size == sizeof tail) continue;
      const wire::Posting posting = posting_of(chunk);
      std::memcpy(&tail[size], &posting, sizeof posting);
      size += sizeof posting;
    }
    return std::span(tail).first(size);
  }

  void on_granted(Receiver& receiver, ReceiveBuffer& buffer) const override {
    size_t posted = 0;
    for (MessageChunk& chunk : buffer.chunks) {
      const bool beyond_grant =
          chunk.state == Chunk::State::posted && ++posted > sizeof(Tail) / sizeof(wire::Posting);
      if (beyond_grant) on_posted(receiver, chunk);
    }
  }

  void conceal(Receiver& receiver, ReceiveBuffer& buffer) const override {
    if (!buffer.deferred) receiver.pools().tags.remove_ahead(buffer.chunk_count);
  }

  void on_grants_wanted(Receiver& receiver, ReceiveBuffer& buffer) const override {
    if (buffer.chunk_count > 0 || !receiver.pools().tags.may_post_ahead()) return;
    buffer.deferred = false;
    post_ahead(receiver, buffer);
  }

  // The buffer may have been posted, and even filled, while the record was on its way.
  bool on_size(Receiver& receiver, ReceiveBuffer* buffer, uint32_t /*size*/) const override {
    if (buffer == nullptr) return true;
    if (buffer->exposed && buffer->chunk_count == 0) post(receiver, *buffer);
    return buffer->exposed;
  }

  void launch(Receiver& receiver, MessageChunk& chunk) const override {
    chunk.key = receiver.pools().tags.next();
    chunk.link->submit(chunk);
    if (chunk.state == Chunk::State::posted) on_posted(receiver, chunk);
  }

  void on_posted(Receiver& receiver, MessageChunk& chunk) const override {
    const ReceiveBuffer& buffer = *chunk.buffer;
    if (buffer.granted_until == 0 || receiver.failed() || buffer.has_eager) return;
    receiver.stream().append(wire::Posted{receiver.their_id(), buffer.number, posting_of(chunk)});
  }

  static void post_ahead(Receiver& receiver, ReceiveBuffer& buffer) {
    post(receiver, buffer);
    receiver.pools().tags.add_ahead(buffer.chunk_count);
  }

  static void post(Receiver& receiver, ReceiveBuffer& buffer) {
    Peer& peer = receiver.peer();
    const size_t step = peer.chunk_size(buffer.room);
    buffer.chunk_count = std::max<size_t>(divide_up(buffer.room, step), 1);
    buffer.sized = true;  // as the sum of what lands
    for (size_t index = 0, offset = 0; index < buffer.chunk_count; ++index, offset += step) {
      MessageChunk& chunk =
          receiver.add_chunk(buffer, index, offset, std::min<size_t>(step, buffer.room - offset));
      chunk.small = buffer.room <= peer.tuning().inline_max;
      peer.place(chunk);
    }
  }
};

constinit const TaggedSending tagged_sending;
constinit const TaggedReceiving tagged_receiving;

}  // namespace

Carrier tagged_carrier() { return {tagged_sending, tagged_receiving}; }

}  // namespace weft
