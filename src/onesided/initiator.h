// Our operations on one rank's segments.
//
// Where the NIC reaches both segments, a put is a write and a get a read. Otherwise, and where that
// is quicker, the data travels in Put records. A signal always does, and only after every earlier
// write to that rank has been delivered. So a signal applies once and in order, whatever happens to
// the links, and data that had to be written again is never written after its signal.
#pragma once

#include "onesided/directory.h"
#include "onesided/put_writer.h"

namespace weft::onesided {

// The most bytes of Put records that have yet to take effect, which bounds what the target holds.
inline constexpr uint64_t most_unconsumed = 4 << 20;

// The device's lock guards it.
class Initiator final : public Hook<>, private ChunkOwner {
 public:
  Initiator(GroupState& group, Partner& partner, Directory& directory)
      : group_(group),
        partner_(partner),
        directory_(directory),
        peer_(partner.peer()),
        stream_(peer_.stream()),
        writer_(peer_) {}

  Partner& partner() const { return partner_; }

  // It is issued at the next `advance`.
  Operation& start(Operation::Kind kind, const Transfer& transfer);
  void advance();
  bool has_operations() const { return open_ > 0; }
  bool uses_local(const Segment& segment) const;
  // Whether the peer has all that it needs to finish what we have reported done.
  bool has_delivered() const { return writer_.has_arrived(); }

  // What the rank says. False means that it broke the protocol.
  bool on_consumed(const wire::Consumed& consumed, wire::Bytes);
  bool end_get(uint64_t number);

  // What the GPU agent has done. The caller then calls `advance`.
  void on_gpu_read(const GpuWork::Read& read, size_t read_in_all);
  void on_piece_over(Operation& operation);

  // The channel calls these two before and after it fails.
  void finish_sent();
  void on_failed();

 private:
  void launch(Chunk& chunk) override;
  void on_event(Chunk& chunk, const Event& event) override;
  void on_over(Chunk& chunk, bool arrived) override;

  bool issue(Operation& operation);
  bool prefers_records(const Operation& put) const;
  bool issue_chunks(Operation& operation, Op::Kind kind);
  bool issue_records(Operation& operation);
  void send_put(const Operation& operation, uint64_t offset, wire::Bytes data, bool with_signal,
                size_t at_hand);
  void read_back(const OperationChunk& write);
  void finish(Operation& operation);

  GroupState& group_;
  Partner& partner_;
  Directory& directory_;
  Peer& peer_;
  RecordStream& stream_;
  PutWriter writer_;

  // A put goes through the first four in turn.
  List<Operation> unissued_;
  List<Operation> issued_;
  List<Operation> written_;  // and not yet flushed
  List<Operation> unsent_;
  List<Operation> gets_;
  List<Operation> failing_;
  size_t open_ = 0;
  List<OperationChunk, InOperation> chunks_;
  size_t chunks_out_ = 0;
  unsigned written_rails_ = 0;  // the peer's, since the last signal

  // The bytes of Put records since the start.
  uint64_t issued_bytes_ = 0;
  uint64_t their_consumed_ = 0;
};

}  // namespace weft::onesided
