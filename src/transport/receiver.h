// The receiving end of a connection.
#pragma once

#include <list>
#include <memory_resource>
#include <span>

#include "transport/connection.h"
#include "transport/mailbox.h"

namespace weft {

struct Buffer {
  std::byte* data;
  size_t size;
  int tag;
  Region* region;
};

class Receiver final : public Connection {
 public:
  Receiver(Session& session, uint32_t id, uint32_t their_id, std::shared_ptr<Mailbox> mailbox);
  ~Receiver() override;

  // Leaves `request` null when the caller should try again.
  Status post(std::span<const Buffer> buffers, Request*& request);
  void retire(Receive& receive);
  // A bit for each of our rails over which a chunk has ever come.
  unsigned rails_used() const { return rails_used_; }

  // What the peer sends. False means that it broke the protocol.
  bool on_eager(const wire::Eager& eager, wire::Bytes message);
  bool on_notice(const wire::Notice& notice, wire::Bytes bytes);
  bool on_ask(const wire::Ask& ask);
  bool on_size(const wire::Size& size);
  bool on_written(Part& part, const wire::Stamp& stamp);

  // Tagged carrier.
  void on_chunk_posted(const Chunk& chunk);
  void on_chunk_filled(Chunk& chunk, uint32_t length);
  void on_chunk_lost(Chunk& chunk);

  // Sends the present keys of every open buffer.
  void rekey();

  bool uses(const Region& region) const override;
  bool revoke() override;
  void drop_transfers() override;

 private:
  struct EarlyMessage {
    int tag;
    std::pmr::vector<std::byte> bytes;
  };

  void on_failed() override;
  void open(Receive& receive, unsigned slot, const Buffer& buffer);
  void grant(const Part& part);
  wire::Bytes keys_of(const Part& part, wire::Keys& keys) const;
  bool take_early_message(Part& part);
  void copy_into(Part& part, wire::Bytes message);
  void land(Part& part, unsigned index, Link& link);
  void finish_if_whole(Part& part);
  void finish(Part& part);
  void free(Part& part);

  const std::shared_ptr<Mailbox> mailbox_;
  List<Receive> receives_;
  List<Part> parts_;
  std::pmr::list<EarlyMessage> early_;
  uint64_t confirmed_until_ = 0;  // the end, in the stream, of the last message's confirmations
  uint32_t next_number_ = 0;
  unsigned rails_used_ = 0;
  bool grants_wanted_ = true;
};

inline Receiver& receiver_of(const Part& part) {
  return static_cast<Receiver&>(part.receive.connection);
}

}  // namespace weft
