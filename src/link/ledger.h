// The chunks on one link, and the counts by which its two ends agree on what has crossed it.
#pragma once

#include <utility>

#include "link/chunk.h"

namespace weft {

class Ledger {
 public:
  // A chunk that we send stays here until it is confirmed or lost, and a tagged receive until it is
  // filled or lost.
  void open(Chunk& chunk) {
    Side& side = side_of(chunk);
    side.chunks.push_back(chunk);
    side.bytes += chunk.size;
    ++side.with_lane;
    bytes_with_lane_ += chunk.size;
  }
  void on_finished(const Chunk& chunk) {
    --side_of(chunk).with_lane;
    bytes_with_lane_ -= chunk.size;
  }
  void close(Chunk& chunk, bool arrived) {
    List<Chunk, OnLink>::remove(chunk);
    side_of(chunk).bytes -= chunk.size;
    // The peer counts the chunks for which it gets a completion.
    confirmed_ += arrived && (chunk.kind == Op::Kind::write || chunk.kind == Op::Kind::tagged_send);
  }

  const List<Chunk, OnLink>& unconfirmed() const { return sent_.chunks; }
  const List<Chunk, OnLink>& expected() const { return expected_.chunks; }
  size_t unconfirmed_bytes() const { return sent_.bytes; }
  size_t expected_bytes() const { return expected_.bytes; }
  size_t bytes_with_lane() const { return bytes_with_lane_; }
  bool sending() const { return !sent_.chunks.empty() || sent_.with_lane > 0; }
  bool receiving() const { return expected_.with_lane > 0; }
  bool lane_has_chunks() const { return sent_.with_lane + expected_.with_lane > 0; }

  // The counts of one epoch.
  void begin_epoch() { posted_ = unseen_ = landed_ = 0; }
  void set_posted(uint64_t chunks) { posted_ = chunks; }
  // A read or a plain write has succeeded, which gives the peer no completion.
  void count_unseen() { ++unseen_; }
  // How many completions the peer has to see before nothing more can arrive there.
  uint64_t to_be_seen() const { return posted_ - unseen_; }
  void count_landed() { ++landed_; }
  uint64_t landed() const { return landed_; }
  // Since the last fence.
  uint64_t take_confirmed() { return std::exchange(confirmed_, 0); }

 private:
  struct Side {
    List<Chunk, OnLink> chunks;
    size_t bytes = 0;
    unsigned with_lane = 0;
  };

  Side& side_of(const Chunk& chunk) { return chunk.receives() ? expected_ : sent_; }

  Side sent_;
  Side expected_;
  size_t bytes_with_lane_ = 0;
  uint64_t posted_ = 0;
  uint64_t unseen_ = 0;
  uint64_t confirmed_ = 0;
  uint64_t landed_ = 0;
};

}  // namespace weft
