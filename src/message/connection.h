// What the two ends of NCCL's one-way comm have in common.
#pragma once

#include <string>
#include <vector>

#include "link/peer.h"
#include "message/early_budget.h"
#include "message/pools.h"
#include "parcel/parcels.h"

namespace weft {

// The device's lock guards it.
class Connection : protected ChunkOwner {
 public:
  enum class Side : uint8_t { sender, receiver };

  Connection(Peer& peer, Pools& pools, Side side, uint32_t id);
  Connection(const Connection&) = delete;
  virtual ~Connection() { pools_.open_requests -= open_requests_; }

  Peer& peer() const { return peer_; }
  RecordStream& stream() const { return stream_; }
  Pools& pools() const { return pools_; }
  Side side() const { return side_; }
  uint32_t id() const { return id_; }
  bool has_open_requests() const { return open_requests_ > 0; }

  bool failed() const { return status_ != Status::success; }
  // The first cause sticks. An empty one leaves the explaining to the peer.
  void fail(Status status, std::string cause);
  // The failure, which is logged when it first reaches the caller.
  Status report();
  // The same, for a caller that throws.
  Error failure() const;

  // Whether it has reported sends done that the peer has yet to confirm. It goes on with those
  // after it has failed or closed at this end, and tells the peer only afterwards.
  bool lingers() const { return unconfirmed_ > 0; }

  virtual void on_close(const wire::Close& close);
  // The peer needs the stream up to here, to finish what we have reported done.
  uint64_t must_deliver() const { return must_deliver_; }

  // Whether the peer writes to its buffers, and so needs their keys.
  bool takes_writes() const { return side_ == Side::receiver && !agreement_.tagged; }
  // Whether a buffer can be used; if not, the log says why.
  bool check_buffer(const Buffer& buffer) const {
    return (buffer.region != nullptr &&
            buffer.region->covers(registrar_, buffer.data, buffer.size, takes_writes())) ||
           check_unregistered(buffer);
  }
  virtual bool uses(const Region& region) const = 0;

  // Tells the peer, fails whatever is open, and takes down the links that could touch a buffer.
  // Once those have drained and it has stopped copying, `drop_transfers` forgets the buffers.
  DrainingLinks abort();
  virtual bool copying() const { return false; }
  virtual void drop_transfers() = 0;

  // Device keeps these two.
  std::vector<Region*> regions;  // registered through this comm, once for each time
  unsigned pins = 0;             // other threads that are aborting it, so that it cannot be freed

 protected:
  bool failed_remotely() const { return status_ == Status::remote_error; }
  // Whether the other end is still there to take what this one sends.
  bool is_heard() const { return their_id_ != 0 && !peer_.failed(); }
  void send_close(wire::Close close);
  // Fails both ends.
  void refuse_oversized(uint32_t size, uint32_t room);
  void count_opened() { ++open_requests_, ++pools_.open_requests; }
  void count_retired() { --open_requests_, --pools_.open_requests; }
  // The peer is watched while it is awaited. A failure ends all waits.
  void await(Wait wait) {
    ++awaited_[static_cast<size_t>(wait)];
    peer_.await(wait);
  }
  void stop_awaiting(Wait wait) {
    if (failed()) return;
    --awaited_[static_cast<size_t>(wait)];
    peer_.stop_awaiting(wait);
  }
  unsigned awaited(Wait wait) const { return awaited_[static_cast<size_t>(wait)]; }
  uint64_t mark_must_deliver() { return must_deliver_ = peer_.mark_must_deliver(); }

  // Its last words before a Close, and its part of that record.
  virtual void prepare_close(wire::Close& close) = 0;
  // It is called while the waits are still counted.
  virtual void on_failed() = 0;
  // It has failed, perhaps long ago, and the other end will take nothing more.
  virtual void stop_lingering() {}
  // Takes down the links that could touch a buffer, and returns whether there may be any.
  virtual bool revoke() = 0;

  Peer& peer_;
  Parcels& parcels_;
  Pools& pools_;
  RecordStream& stream_;
  const Agreement& agreement_;
  uint32_t their_id_ = 0;  // 0 until it is known, and after a Close
  unsigned open_requests_ = 0;
  unsigned unconfirmed_ = 0;

 private:
  bool check_unregistered(const Buffer& buffer) const;

  const Registrar& registrar_;
  const Side side_;
  const uint32_t id_;
  Status status_ = Status::success;
  std::string cause_;
  bool reported_ = false;
  std::array<unsigned, 4> awaited_{};
  uint64_t must_deliver_ = 0;
};

}  // namespace weft
