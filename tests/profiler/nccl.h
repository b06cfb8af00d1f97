// Calls the profiler's tables as NCCL does, in plugin/profiler.cc and enqueue.cc of releases 2.27
// (version 4) and 2.28 to 2.30 (version 5). It obeys the mask, and stops only what has a handle.
#pragma once

#include <string>
#include <vector>

#include "weft/abi/profiler.h"

namespace weft::test {

// One call of the program, and then NCCL's task for it.
struct Task {
  std::string function;
  size_t count = 1;
  std::string type = "ncclFloat32";
  int root = 0;  // or the peer
  uint8_t channels = 2;

  int mask = 0;  // as it was at the call
  void* parent = nullptr;
  void* handle = nullptr;
  const char* algorithm = "RING";

  bool is_p2p() const { return function == "Send" || function == "Recv"; }
};

class NcclProfiler {
 public:
  // Loads TEST_PLUGIN.
  NcclProfiler(int version, abi::Logger logger);
  NcclProfiler(const NcclProfiler&) = delete;
  ~NcclProfiler();

  int mask() const { return __atomic_load_n(&mask_, __ATOMIC_RELAXED); }
  void* init(uint64_t id, const char* name, int hosts, int ranks, int rank);
  void finalize(void* context) const;

  // A group of calls in the program's thread. Unless it is captured, it is launched at its end.
  void call(void* context, std::vector<Task>& group, bool captured = false) const;
  // For each replay of a graph, on a thread of CUDA's.
  void launch(void* context, std::vector<Task>& group) const;
  // On the proxy thread. The first returns a handle for each channel.
  std::vector<void*> start_kernel(void* context, const Task& task, uint64_t stamp) const;
  void stop_kernel(const std::vector<void*>& channels, uint64_t stamp) const;

  // Any event at all.
  void* start(void* context, const abi::Event<5>& event) const;
  void record(void* handle, int state, abi::EventState* argument) const;
  void stop(void* handle) const;

 private:
  const int version_;
  const abi::Logger logger_;
  void* const library_;
  const abi::ProfilerTable<4>& table4_;
  const abi::ProfilerTable<5>& table5_;
  int mask_ = 0;
};

}  // namespace weft::test
