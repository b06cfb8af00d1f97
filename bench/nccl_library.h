// A private copy of NCCL, and of its plugin, which believes that it has a host to itself.
//
// Processes that share a GPU are time-sliced, at milliseconds a turn. Threads are not, but NCCL
// reads NCCL_HOSTID once for each loaded library. So every rank is a thread with its own copy.
#pragma once

#include <nccl.h>

#include <string>

#include "meter.h"

namespace weft::bench {

// The file that the dynamic loader takes for NCCL.
std::string find_nccl();

// "2.28.9" for 22809.
std::string version_text(int code);

// It stays loaded until the process ends.
class NcclCopy {
 public:
  // Changes the environment, so no two may be made at once. The rank's GPU must be current.
  NcclCopy(const MeterOptions& options, unsigned rank);

  void check(ncclResult_t result) const;
  std::string version() const;
  // The name of the network that carries all of this rank's connections. Throws if it is not the
  // one asked for: NCCL replaces a plugin that fails by Socket, without a warning.
  std::string verify_transport() const;
  // Throws if this NCCL lacks the function.
  void* find(const char* name) const;

 private:
  std::string plugin_;
  std::string log_;
  void* library_;

 public:
#define WEFT_NCCL_CALL(name) \
  decltype(&::name) const name = reinterpret_cast<decltype(&::name)>(find(#name))  // NOLINT
  WEFT_NCCL_CALL(ncclAllGather);
  WEFT_NCCL_CALL(ncclAllReduce);
  WEFT_NCCL_CALL(ncclCommInitAll);
  WEFT_NCCL_CALL(ncclCommInitRank);
  WEFT_NCCL_CALL(ncclGetErrorString);
  WEFT_NCCL_CALL(ncclGetUniqueId);
  WEFT_NCCL_CALL(ncclGetVersion);
  WEFT_NCCL_CALL(ncclGroupEnd);
  WEFT_NCCL_CALL(ncclGroupStart);
  WEFT_NCCL_CALL(ncclRecv);
  WEFT_NCCL_CALL(ncclReduceScatter);
  WEFT_NCCL_CALL(ncclSend);
#undef WEFT_NCCL_CALL
};

}  // namespace weft::bench
