// Decides how hard to compress the messages to one peer.
//
// Fewer bytes save only the time that they would have queued for the wire, and cost the time of the
// thread that codes them. Both are measured, so the choice follows the path and the CPU.
#pragma once

#include "coding/codec.h"
#include "link/peer.h"
#include "parcel/pace_ceiling.h"

namespace weft {

// The codec of a device, with its speed. The device's lock guards it.
class TimedCodec {
 public:
  size_t compress(wire::Bytes piece, Effort effort, std::span<std::byte> out, wire::Bytes next,
                  const Peer& peer);
  bool decompress(wire::Bytes compressed, std::span<std::byte> piece, const Peer& peer);
  // How long coding has taken so far, here and at the other ends.
  Time spent() const { return spent_; }
  // Nanoseconds a byte, to compress it here and to restore it at the peer.
  double cost(Effort effort) const { return costs_.at(static_cast<size_t>(effort)); }
  // A cost that is too high would never be measured again.
  void fade();

 private:
  static constexpr std::array<double, 3> usual_costs{0, 0.35, 1.4};

  Codec codec_;
  std::array<double, 3> costs_ = usual_costs;
  Time spent_{};
};

// The device's lock guards it.
class Compression {
 public:
  Compression(Peer& peer, TimedCodec& codec) : peer_(peer), codec_(codec) {}

  // For a message that is too long for the record stream.
  Effort choose(wire::Bytes message) {
    return peer_.tuning().compress == Choice::off ? Effort::none : weigh(message);
  }
  void check(Time now);

 private:
  // Of all the paths together, in nanoseconds a byte. Both are 0 where no wire is known to limit.
  struct Pace {
    double whole = 0;
    double queueing = 0;
    size_t ahead = 1;  // the bytes of the message, and those that the paths have yet to deliver
    bool has_workers = false;  // that could drive the sockets of every path
  };

  Effort weigh(wire::Bytes message);
  void update_ceiling();
  Pace pace(size_t size) const;
  double cpu_per_byte(Effort effort, double share, bool has_workers) const;
  double time_per_byte(const Pace& pace, Effort effort, double share) const;

  Peer& peer_;
  TimedCodec& codec_;
  PaceCeiling ceiling_;
  unsigned backoff_ = 0;  // in messages that are not sampled, after one that would not shrink
  unsigned to_skip_ = 0;
  double sharers_ = 1;  // the bytes that the device sends for each that it sends to this peer
  uint64_t own_bytes_ = 0;
  uint64_t all_bytes_ = 0;
  Time counted_at_{};
};

// A message is coded in pieces of this size, so that the wire carries one while the next is made.
inline size_t piece_size(const Agreement& agreement) {
  return std::bit_floor(2 * agreement.frame_size);
}

}  // namespace weft
