// Our dealings with one rank of a group, which may be our own.
//
// Where the NIC reaches both segments, a put is a write and a get a read. Otherwise, and when it is
// small, the data travels in the record stream. A signal always does, and only after every earlier
// write to that rank has been delivered. So a signal applies once and in order, whatever happens to
// the links, and data that had to be written again is never written after its signal.
#pragma once

#include <functional>

#include "base/pool.h"
#include "link/peer.h"
#include "onesided/operation.h"
#include "wire/onesided_records.h"

namespace weft::onesided {

// The device's lock guards it.
class Channel final : public Hook<>, private ChunkOwner {
 public:
  // What the channels of one group have in common.
  struct Common {
    // NCCL may have 256 requests open for each of 129 contexts and 64 ranks, and refuses none.
    Pool<Operation> operations{1 << 22};
    Pool<OperationChunk> chunks{1 << 20};
    Segments segments;
    uint32_t last_segment = 0;
    uint32_t ranks = 0;
    List<Channel> busy;               // they have something to issue
    List<Operation, AmongGets> gets;  // with the flushes that wait for them
    bool has_gpu = false;             // signals then go through `gpu_work`, to keep their order
    GpuWork gpu_work;
    std::function<void()> on_gpu_work = [] {};
    uint64_t events = 0;  // it grows whenever anything gets further
  };

  Channel(Common& common, Peer& peer, uint32_t rank, uint32_t id);
  ~Channel();

  Peer& peer() const { return peer_; }
  uint32_t rank() const { return rank_; }
  uint32_t id() const { return id_; }
  bool joined() const { return joined_; }
  void on_joined(uint32_t their_id);

  // It is issued at the next `advance`.
  Operation& start(Operation::Kind kind, const Transfer& transfer);
  void advance();
  bool has_operations() const { return open_ > 0; }
  // The peer needs the stream up to here, to finish what we have reported done.
  uint64_t must_deliver() const { return must_deliver_; }

  // Segments.
  void announce(const Segment& segment, bool ok);
  void resend_keys();
  void withdraw(const Segment& segment, bool gone);
  // Whether it has failed to release a segment in time, and has said nothing since.
  bool unresponsive() const { return unresponsive_; }
  bool uses_local(const Segment& segment) const;

  // Records. False means that the peer broke the protocol.
  bool on_leave(const wire::Leave& leave, wire::Bytes);
  bool on_segment(const wire::SegmentInfo& info, wire::Bytes keys);
  bool on_withdraw(const wire::Withdraw& withdraw, wire::Bytes);
  bool on_release(const wire::Release& release, wire::Bytes);
  bool on_put(const wire::Put& put, wire::Bytes data);
  bool on_get(const wire::Get& get, wire::Bytes);
  bool on_consumed(const wire::Consumed& consumed, wire::Bytes);

  // What the GPU agent has done.
  void on_gpu_read(const GpuWork::Read& read);
  void on_data_placed(size_t size);
  void on_piece_over(Operation& operation);

  // The first failure ends every operation, as soon as the lanes have let go of it. The rank is
  // told. An empty `cause` leaves the explaining to the peer.
  void fail(Status status, std::string cause);
  void leave();
  bool failed() const { return status_ != Status::success; }
  // As opposed to having left.
  bool lost() const { return failed() && !left_; }
  Error failure() const;
  // Logs the failure, once.
  void log_failure();

 private:
  void launch(Chunk& chunk) override;
  void on_event(Chunk& chunk, const Event& event) override;
  void on_over(Chunk& chunk, bool arrived) override;

  RemotePart& remote(Segment& segment) const { return segment.remotes[rank_]; }
  Segment* find_segment(uint32_t index) const;
  bool issue(Operation& operation);
  bool issue_chunks(Operation& operation, Op::Kind kind);
  bool issue_records(Operation& operation);
  void send_put(Operation& operation, uint64_t offset, wire::Bytes data, bool with_signal);
  void read_back(const OperationChunk& write);
  void finish(Operation& operation);
  void release_if_unused(Segment& segment);
  bool end_get(uint64_t number);
  void refuse();
  void send_leave(wire::Leave::Reason reason);

  Common& common_;
  Peer& peer_;
  RecordStream& stream_;
  const uint32_t rank_;
  const uint32_t id_;
  const Exposure exposure_;
  uint32_t their_id_ = 0;  // 0 until it has joined, and after either end has left
  bool joined_ = false;

  // An operation goes through these in turn.
  List<Operation> unissued_;
  List<Operation> issued_;  // puts, in order
  List<Operation> unsent_;
  List<Operation> gets_;
  List<Operation> failing_;
  size_t open_ = 0;
  List<OperationChunk, InOperation> chunks_;
  size_t chunks_out_ = 0;
  unsigned written_rails_ = 0;  // the peer's, since the last signal
  uint64_t must_deliver_ = 0;

  // Data in the stream, in bytes since the start.
  uint64_t issued_bytes_ = 0;
  uint64_t their_consumed_ = 0;
  uint64_t consumed_ = 0;
  uint64_t consumed_told_ = 0;

  bool unresponsive_ = false;
  bool left_ = false;
  Status status_ = Status::success;
  std::string cause_;
  bool logged_ = false;
};

}  // namespace weft::onesided
