// The rank at the other end of a channel, as the channel's parts see it.
#pragma once

#include "link/peer.h"
#include "onesided/segments.h"
#include "wire/onesided_records.h"

namespace weft::onesided {

// The device's lock guards it. Only the channel changes it.
class Partner {
 public:
  Peer& peer() const { return peer_; }
  uint32_t rank() const { return rank_; }
  RemotePart& part_of(Segment& segment) const { return segment.remotes[rank_]; }
  // Each end's name for the channel. Theirs is 0 until it has joined, and after either has left.
  uint32_t id() const { return id_; }
  uint32_t their_id() const { return their_id_; }

  // The first failure ends every operation, as soon as the lanes have let go of it. The rank is
  // told. An empty `cause` leaves the explaining to the peer.
  virtual void fail(Status status, std::string cause) = 0;
  Status status() const { return status_; }
  bool failed() const { return status_ != Status::success; }
  // Logs the failure, once.
  virtual void log_failure() = 0;

 protected:
  Partner(Peer& peer, uint32_t rank, uint32_t id) : peer_(peer), rank_(rank), id_(id) {}
  ~Partner() = default;

  Peer& peer_;
  const uint32_t rank_;
  const uint32_t id_;
  uint32_t their_id_ = 0;
  Status status_ = Status::success;
};

}  // namespace weft::onesided
