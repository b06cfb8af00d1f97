#include "base/rounding.h"
#include "message/carriers.h"
#include "wire/completion_data.h"

namespace weft {
namespace {

bool completions_give_size(const Agreement& agreement) {
  return agreement.wide_data || agreement.write_lengths;
}

class WriteSending final : public SendCarrier {
  bool read_grant(Sender& /*sender*/, Send& send, wire::Bytes tail) const override {
    send.has_keys = !tail.empty();
    return tail.empty() || wire::read_keys(send.keys, tail);
  }

  bool on_new_keys(Send& send, wire::Bytes keys) const override {
    if (!wire::read_keys(send.keys, keys)) return false;
    if (!std::exchange(send.has_keys, true) && send.has_message) {
      cut_into_chunks(static_cast<Sender&>(send.connection), send);
    }
    return true;
  }

  bool prefers_chunks(const Sender& sender, const Send& send, bool /*small_run*/) const override {
    return sender.is_worth_a_worker(send.size) && send.has_keys;
  }

  [[gnu::flatten]] void begin(Sender& sender, Send& send) const override {
    if (!send.has_keys ||
        (!completions_give_size(sender.peer().agreement()) && send.size != send.room)) {
      sender.announce_size(send);
    }
    if (send.has_keys) cut_into_chunks(sender, send);
  }

  static void cut_into_chunks(Sender& sender, Send& send) {
    const size_t step = sender.peer().chunk_size(send.size);
    send.chunk_count = send.size <= step ? 1 : divide_up(send.size, step);
    if (send.chunk_count == 1) return place(sender, send, 0, 0, send.size);
    for (size_t index = 0, offset = 0; offset < send.size; ++index, offset += step) {
      place(sender, send, index, offset, std::min(step, send.size - offset));
    }
  }

  [[gnu::flatten]] void launch(MessageChunk& chunk) const override {
    const Send& send = *chunk.send;
    Link& link = *chunk.link;
    chunk.address = send.address + chunk.offset;
    chunk.key = send.keys[link.path().pair.theirs];
    const wire::CompletionData data{
        .ticket = send.ticket,
        .link = link.index(),
        .index = chunk.index,
        .last = chunk.index + 1 == send.chunk_count,
        .fills = send.size == send.room,
        .size = send.connection.peer().agreement().wide_data ? send.size : 0};
    chunk.completion_data = data.pack();
    link.submit(chunk);
  }

  bool repeats_chunks() const override { return true; }

  static void place(Sender& sender, Send& send, size_t index, size_t offset, size_t size) {
    MessageChunk& chunk = sender.add_chunk(send, Op::Kind::write, index, offset, size);
    chunk.data = send.data + offset;
    chunk.region = send.region.get();
    chunk.small =
        send.size <= sender.peer().tuning().inline_max && !sender.is_worth_a_worker(send.size);
    sender.peer().place(chunk);
  }
};

class WriteReceiving final : public ReceiveCarrier {
  wire::Bytes expose(Receiver& receiver, ReceiveBuffer& buffer, wire::Grant& grant,
                     Tail& tail) const override {
    buffer.exposure = receiver.peer().expose();
    grant.ticket = buffer.ticket = receiver.pools().tickets.add(buffer);
    grant.address = buffer.region->address_of(buffer.data);
    buffer.deferred = !receiver.pools().arrivals.take_ahead(most_chunks(buffer));
    if (buffer.deferred) return {};
    return receiver.peer().rails().keys_of(*buffer.region.get(), tail);
  }

  void conceal(Receiver& receiver, ReceiveBuffer& buffer) const override {
    Peer& peer = receiver.peer();
    receiver.pools().tickets.remove(buffer.ticket);
    if (!buffer.deferred) receiver.pools().arrivals.give_back(most_chunks(buffer));
    List<ReceiveBuffer, AwaitsRoom>::remove(buffer);
    if (!receiver.pools().arrivals.waiting.empty()) admit_waiting(receiver.pools().arrivals);
    if (peer.agreement().write_lengths || buffer.landed_count == 0) return;
    // The completions gave no lengths, but the chunks of a message are alike in theirs.
    for (Rail& rail : peer.rails()) {
      rail.count_received(uint64_t{buffer.size} * buffer.landed_by_rail[rail.index()] /
                          buffer.landed_count);
    }
  }

  bool on_size(Receiver& receiver, ReceiveBuffer* buffer, uint32_t size) const override {
    if (buffer == nullptr || buffer->sized || size > buffer->room) return false;
    if (buffer->deferred) {
      receiver.pools().arrivals.waiting.push_back(*buffer);
      admit_waiting(receiver.pools().arrivals);
      if (completions_give_size(receiver.peer().agreement())) return true;
    }
    buffer->size = size;
    buffer->sized = true;
    receiver.finish_if_whole(*buffer);
    return true;
  }

  void resend_keys(Receiver& receiver, ReceiveBuffer& buffer) const override {
    if (buffer.deferred) return;
    Tail tail;
    receiver.stream().append(wire::Rekey{receiver.their_id(), buffer.number},
                             receiver.peer().rails().keys_of(*buffer.region.get(), tail));
  }

  // A message is cut once for each link that is in use, or into the usual chunks if it is long.
  static size_t most_chunks(const ReceiveBuffer& buffer) {
    const size_t links = receiver_of(buffer).peer().agreement().preferred_pairs;
    return std::min(std::max(links, buffer.room / usual_chunk) + 1, wire::max_chunks);
  }

  [[gnu::noinline]] void admit_waiting(ArrivalRoom& arrivals) const {
    for (ReceiveBuffer& buffer : arrivals.waiting) {
      if (!arrivals.take(most_chunks(buffer))) return;
      List<ReceiveBuffer, AwaitsRoom>::remove(buffer);
      buffer.deferred = false;
      if (Receiver& receiver = receiver_of(buffer); !receiver.failed())
        resend_keys(receiver, buffer);
    }
  }
};

constinit const WriteSending write_sending;
constinit const WriteReceiving write_receiving;

}  // namespace

Carrier write_carrier() { return {write_sending, write_receiving}; }

[[gnu::flatten]] void on_chunk_written(Pools& pools, uint64_t completion_data, uint32_t length) {
  const auto data = wire::CompletionData::unpack(completion_data);
  ReceiveBuffer* buffer = pools.tickets.find(data.ticket);
  if (buffer == nullptr || buffer->landed[data.index]) return;  // it came twice
  Receiver& receiver = receiver_of(*buffer);
  Peer& peer = receiver.peer();
  const Agreement& agreement = peer.agreement();
  Link* link = peer.link(agreement.wide_data ? data.link : data.link % (wire::max_links / 2));
  if (link == nullptr) return peer.reject("chunk");

  uint64_t size = buffer->size;
  if (agreement.write_lengths) {
    size += length;
    link->path().rail.count_received(length);
  } else {
    ++buffer->landed_by_rail[link->path().rail.index()];
    if (agreement.wide_data || data.fills) size = agreement.wide_data ? data.size : buffer->room;
  }
  if (size > buffer->room) return peer.reject("chunk");
  buffer->size = size;
  buffer->sized |= completions_give_size(agreement) || data.fills;
  if (data.last) buffer->chunk_count = data.index + 1;
  try {
    receiver.land(*buffer, data.index, *link, length);
  } catch (const std::exception& error) {
    peer.fail(Status::system_error, error.what());
  }
}

}  // namespace weft
