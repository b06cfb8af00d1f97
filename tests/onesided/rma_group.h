// A rank of a one-sided group on the plugin under test.
#pragma once

#include "support/plugin.h"
#include "tools/rma_comm.h"

namespace weft::test {

// Version 16 has the data path of 15 and the layout of 17.
inline constexpr int one_sided_versions[] = {11, 12, 13, 14, 15, 17};

using Place = RmaPlace;
using Signal = RmaSignal;

// NCCL always starts the network table first.
class RmaGroup : private Plugin, public RmaComm {
 public:
  // As many as DeepEP asks for.
  static constexpr int queues = 129;

  RmaGroup(int version, int rank, const Gather& gather)
      : RmaComm({plugin_file(), version, 0, rank, queues}, gather) {}

  // It only tests, as NCCL's host thread may.
  void wait(void* request) const;
  void wait(const std::vector<void*>& requests) const;
  // Makes visible what the gets have brought.
  void flush(void* segment) const;
};

// One of two ranks, which swap their handles through a channel.
struct RmaPair : RmaGroup {
  RmaPair(Channel& other, int rank, int version = abi::newest_rma)
      : RmaGroup(version, rank, [&](const NetHandle& own) {
          const NetHandle theirs = other.swap(own);
          return rank == 0 ? std::vector{own, theirs} : std::vector{theirs, own};
        }) {}
};

}  // namespace weft::test
