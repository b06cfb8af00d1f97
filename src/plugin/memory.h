// Checks what NCCL says about memory that it wants registered.
#pragma once

#include <optional>

#include "fabric/inventory.h"
#include "host/gpu.h"
#include "nic/region.h"

namespace weft {

struct DmaBufPlace {
  int descriptor;
  uint64_t offset;  // of the first byte
};

// Empty for host memory. Throws unless `type` is true of it.
std::optional<GpuAllocation> locate(const void* data, size_t size, int type);

// Throws unless the device can register it.
RegionRequest region_request(const DevicePlan& plan, void* data, size_t size, int type,
                             std::optional<DmaBufPlace> dmabuf);

}  // namespace weft
