// The engine lives from the first `init` to the last `finalize`. Tables without `finalize` keep it
// until the library is unloaded.
#pragma once

#include "device/engine.h"
#include "device/group_comm.h"

namespace weft {

// Returns a new context, which is never 0. `version` is that of the network table.
uint64_t open_context(abi::Logger logger, int traffic_class, int version);
// The same for a one-sided table. It returns 0, and starts nothing, unless a network table has a
// context open: otherwise NCCL has chosen another network.
uint64_t open_one_sided_context(abi::Logger logger, int version);
// Ignores a context that is not open.
void close_context(uint64_t context);

// These throw while there is no engine.
Engine& engine();
PrivateGpuQueues& gpu_queues();

// What NCCL holds for a group, and for each set of queues that it makes in one. A queue is only a
// number: signals to one rank keep their order across all queues, which is more than one promises.
struct QueueSet {
  QueueSet(GroupComm& of, int queues) : group(of), size(queues) {}

  GroupComm& group;
  std::atomic<int> size;  // 0 once it is destroyed
};

// Returns the group's own set, which stands for it. A group that is never closed ends with the
// engine, and its sets end with it.
QueueSet& adopt_group(std::unique_ptr<GroupComm> group, int queues);
QueueSet& add_queue_set(const QueueSet& group, int queues);
// Ignores a group that is not open.
void close_group(const QueueSet* group);

class CollNetGroup;
struct CollNetRank;

// A group that is never closed ends with the engine.
CollNetGroup& add_collnet_group();
// Ignores a group that is not open.
void close_collnet_group(const CollNetGroup* group);

// A rank ends with its context.
void add_collnet_rank(uint64_t context, uint64_t communicator);
// Null if the context has none, or is not open.
CollNetRank* find_collnet_rank(uint64_t context);

// The name that NCCL_NET asks for, as it is written, if it is one of ours.
const char* table_name();

// Contexts, listeners and the like reach NCCL as numbers in the guise of pointers.
inline void* as_pointer(uint64_t number) { return reinterpret_cast<void*>(number); }
inline uint64_t as_number(const void* pointer) { return reinterpret_cast<uint64_t>(pointer); }

}  // namespace weft
