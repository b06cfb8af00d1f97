// The GPU driver, loaded at run time. Nothing here makes a context or changes the current one.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "host/gpu_calls.h"

namespace weft {

struct Gpu {
  int ordinal = 0;
  std::string name;
  std::string bus_id;
  bool rdma = false;           // its memory can be mapped for a NIC
  bool dmabuf = false;         // and exported as a dma-buf
  bool orders_writes = false;  // its kernels see what a NIC wrote without a flush
};

struct GpuAllocation {
  int gpu = 0;
  uint64_t id = 0;          // never used twice in a process, unlike the address
  void* context = nullptr;  // null if it belongs to the GPU as a whole
};

class GpuDriver {
 public:
  // The driver that the process already uses, or else the first that starts. Throws the reason if
  // there is none.
  static GpuDriver load();

  GpuVendor vendor() const { return calls_.vendor; }
  // Like "CUDA 13.0".
  std::string version() const;
  // Those that this process may use.
  std::vector<Gpu> gpus() const;
  // The GPU of this thread's context, or else one on which the process has a context.
  std::optional<int> gpu_in_use() const;
  // Empty for host memory, pinned or not.
  std::optional<GpuAllocation> allocation_at(const void* pointer) const;

  const GpuCalls& calls() const { return calls_; }
  // Throws unless `result`, which came from `call`, is success.
  void check(const GpuSymbol& call, int result) const;

  template <class Call, class... Arguments>
  void must(Call GpuCalls::*call, Arguments... arguments) const {
    check(calls_.*call, (calls_.*call)(arguments...));
  }

 private:
  GpuDriver(GpuVendor vendor, void* library) : calls_{vendor, library} {}

  GpuCalls calls_;
};

// Null on a machine without one. It is loaded once and never unloaded.
const GpuDriver* gpu_driver();

// Whether the host library is RCCL, to judge by the GPUs.
inline bool is_rccl() {
  return gpu_driver() != nullptr && gpu_driver()->vendor() == GpuVendor::amd;
}

}  // namespace weft
