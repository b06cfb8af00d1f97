// What we and one rank tell each other about our parts of the group's segments.
#pragma once

#include "onesided/group_state.h"
#include "onesided/partner.h"

namespace weft::onesided {

// The device's lock guards it.
class Directory {
 public:
  Directory(GroupState& group, Partner& partner)
      : group_(group), partner_(partner), peer_(partner.peer()), stream_(peer_.stream()) {}

  void announce(const Segment& segment, bool ok);
  void resend_keys();
  void withdraw(const Segment& segment, bool gone);
  // Our last operation on the rank's part has ended.
  void release_if_owed(Segment& segment);
  // Whether the rank has failed to release a segment in time, and has said nothing since.
  bool unresponsive() const { return unresponsive_; }

  // Records. False means that the peer broke the protocol.
  bool on_segment(const wire::SegmentInfo& info, wire::Bytes keys);
  bool on_withdraw(const wire::Withdraw& withdraw, wire::Bytes);
  bool on_release(const wire::Release& release, wire::Bytes);

 private:
  GroupState& group_;
  Partner& partner_;
  Peer& peer_;
  RecordStream& stream_;
  bool unresponsive_ = false;
};

}  // namespace weft::onesided
