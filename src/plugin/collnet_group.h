// The ranks that reduce together under CollNet: one on each host of a communicator.
#pragma once

#include <atomic>

#include "collective/mailbox.h"
#include "collective/reducer.h"
#include "plugin/device_mesh.h"

namespace weft {

// NCCL makes and closes it on one thread, and in between uses it on one other. It may outlive its
// communicator, in a split that shares it.
class CollNetGroup {
 public:
  // Connects the hosts, which then agree on the class of their path. If this throws, the group
  // holds nothing and cannot reduce.
  void join(Device& device, uint64_t context, uint64_t communicator, std::span<void* const> handles,
            uint64_t listener);

  // Throws unless the group has joined.
  collective::Reducer& reducer();

 private:
  struct Joined {
    Joined(Device& device, uint64_t context, std::span<const Handle> handles, size_t host);

    const collective::Schedule schedule;
    DeviceMesh mesh;
    collective::Reducer reducer;
  };

  static void calibrate(Joined& joined, const Device& device, uint64_t communicator,
                        std::span<const Handle> handles);

  std::unique_ptr<Joined> joined_;
};

// What one rank of a communicator holds for CollNet. Only the ranks that NCCL picks to speak for
// their host have a group.
struct CollNetRank {
  explicit CollNetRank(uint64_t id) : communicator(id), mailbox(id) {}

  const uint64_t communicator;
  collective::Mailbox mailbox;
  std::atomic<bool> has_failed_to_join = false;
  std::atomic<bool> was_refused = false;  // by a host whose settings differ
};

}  // namespace weft
