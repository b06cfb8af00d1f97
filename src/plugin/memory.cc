#include "plugin/memory.h"

#include <fcntl.h>

namespace weft {
namespace {

void check_gpudirect(const DevicePlan& plan, bool through_dmabuf) {
  const GpuAbilities& gpu = plan.rails.front().gpu;
  if (through_dmabuf ? gpu.dmabuf : gpu.by_address) return;
  const char* lack = !gpu.direct      ? "has no GPUDirect"
                     : through_dmabuf ? "cannot use dma-buf"
                                      : "reaches GPU memory only through dma-buf";
  throw Error(Status::invalid_usage,
              "GPU memory cannot be registered: device {} {}; `weft probe` says why", plan.name(),
              lack);
}

}  // namespace

std::optional<GpuAllocation> locate(const void* data, size_t size, int type) {
  if (data == nullptr && size > 0) throw Error(Status::invalid_argument, "The memory is at NULL");
  if (type == abi::ptr_host) return std::nullopt;
  if (type != abi::ptr_cuda)
    throw Error(Status::invalid_argument, "Memory type {} is unknown", type);
  if (gpu_driver() == nullptr) {
    throw Error(Status::invalid_usage, "GPU memory cannot be registered: there is no GPU driver");
  }
  const auto allocation = gpu_driver()->allocation_at(data);
  if (!allocation) {
    throw Error(Status::invalid_argument, "{} is labelled as GPU memory, but is host memory", data);
  }
  return allocation;
}

RegionRequest region_request(const DevicePlan& plan, void* data, size_t size, int type,
                             std::optional<DmaBufPlace> dmabuf) {
  if (type == abi::ptr_cuda) check_gpudirect(plan, dmabuf.has_value());
  RegionRequest request{{static_cast<std::byte*>(data), size}};
  const auto allocation = locate(data, size, type);
  if (!allocation) return request;
  request.memory.gpu = allocation->gpu;
  request.allocation = *allocation;
  if (!dmabuf) return request;
  if (fcntl(dmabuf->descriptor, F_GETFD) < 0) {
    throw Error(Status::invalid_argument, "The dma-buf descriptor {} is not open",
                dmabuf->descriptor);
  }
  request.memory.dmabuf = dmabuf->descriptor;
  request.memory.dmabuf_offset = dmabuf->offset;
  return request;
}

}  // namespace weft
