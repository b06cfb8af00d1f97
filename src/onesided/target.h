// One rank's operations on our segments, as far as the NIC does not carry them out by itself.
#pragma once

#include "onesided/initiator.h"

namespace weft::onesided {

// The device's lock guards it.
class Target {
 public:
  Target(GroupState& group, Partner& partner, Initiator& initiator)
      : group_(group), partner_(partner), initiator_(initiator), peer_(partner.peer()) {}

  // Records. False means that the peer broke the protocol.
  bool on_put(const wire::Put& put, wire::Bytes data);
  bool on_get(const wire::Get& get, wire::Bytes);

  // So many bytes of a put have reached their segment.
  void on_data_placed(size_t size);

 private:
  void refuse();

  GroupState& group_;
  Partner& partner_;
  Initiator& initiator_;
  Peer& peer_;
  // The bytes of Put records since the start.
  uint64_t consumed_ = 0;
  uint64_t consumed_told_ = 0;
};

}  // namespace weft::onesided
