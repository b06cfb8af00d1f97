#include "device_memory.h"

#include <dlfcn.h>

#include <algorithm>

#include "objects.h"

namespace shim {
namespace {

// Calls a driver function, whose parameters must have the sizes of `arguments`.
template <class... Arguments>
int call(const char* library, const char* name, Arguments... arguments) {
  void* driver = dlopen(library, RTLD_NOW);
  require(driver != nullptr, "{} cannot be loaded", library);
  auto* function = reinterpret_cast<int (*)(Arguments...)>(dlsym(driver, name));
  require(function != nullptr, "{} lacks {}", library, name);
  return function(arguments...);
}

template <class... Arguments>
void insist(const char* library, const char* name, Arguments... arguments) {
  const int error = call(library, name, arguments...);
  require(error == 0, "{} failed with {}", name, error);
}

constexpr const char* cuda = "libcuda.so.1";
constexpr const char* hip = "libamdhip64.so.6";

// Copies on a stream of its own, since any other may be waiting for the network.
class CudaMemory : public DeviceMemory {
 public:
  explicit CudaMemory(int ordinal) {
    constexpr unsigned non_blocking = 1;
    insist(cuda, "cuDeviceGet", &device_, ordinal);
    insist(cuda, "cuDevicePrimaryCtxRetain", &context_, device_);
    in_context("cuStreamCreate", &stream_, non_blocking);
  }
  ~CudaMemory() override {
    in_context("cuStreamDestroy_v2", stream_);
    insist(cuda, "cuDevicePrimaryCtxRelease_v2", device_);
  }

  void read(std::span<std::byte> to, const std::byte* from) override {
    in_context("cuMemcpyDtoHAsync_v2", to.data(), from, to.size(), stream_);
    in_context("cuStreamSynchronize", stream_);
  }
  void write(std::byte* to, std::span<const std::byte> from) override {
    in_context("cuMemcpyHtoDAsync_v2", to, from.data(), from.size(), stream_);
    in_context("cuStreamSynchronize", stream_);
  }

 private:
  template <class... Arguments>
  void in_context(const char* name, Arguments... arguments) {
    void* popped = nullptr;
    insist(cuda, "cuCtxPushCurrent_v2", context_);
    insist(cuda, name, arguments...);
    insist(cuda, "cuCtxPopCurrent_v2", &popped);
  }

  int device_ = 0;
  void* context_ = nullptr;
  void* stream_ = nullptr;
};

class HipMemory : public DeviceMemory {
 public:
  void read(std::span<std::byte> to, const std::byte* from) override {
    constexpr int device_to_host = 2;
    insist(hip, "hipMemcpy", to.data(), from, to.size(), device_to_host);
  }
  void write(std::byte* to, std::span<const std::byte> from) override {
    constexpr int host_to_device = 1;
    insist(hip, "hipMemcpy", to, from.data(), from.size(), host_to_device);
  }
};

std::shared_ptr<DeviceMemory> reach_cuda(const void* address) {
  constexpr int memory_type = 2, device_ordinal = 9, device_memory = 2;
  int type = 0;
  int ordinal = 0;
  if (call(cuda, "cuPointerGetAttribute", &type, memory_type, address) != 0 ||
      type != device_memory) {
    return nullptr;
  }
  insist(cuda, "cuPointerGetAttribute", &ordinal, device_ordinal, address);

  // A GPU's regions share a stream, and the last of them lets go of its context.
  static std::mutex mutex;
  static std::map<int, std::weak_ptr<DeviceMemory>> gpus;
  const std::lock_guard lock(mutex);
  std::shared_ptr<DeviceMemory> gpu = gpus[ordinal].lock();
  if (!gpu) gpus[ordinal] = gpu = std::make_shared<CudaMemory>(ordinal);
  return gpu;
}

}  // namespace

std::shared_ptr<DeviceMemory> DeviceMemory::reach(fi_hmem_iface interface, const void* address) {
  if (interface == FI_HMEM_CUDA) return reach_cuda(address);
  return interface == FI_HMEM_ROCR ? std::make_shared<HipMemory>() : nullptr;
}

bool has_cuda_context() {
  int device = 0;
  return call(cuda, "cuCtxGetDevice", &device) == 0;
}

void LateWrites::write_unannounced(const Region& region, std::byte* to,
                                   std::span<const std::byte> from) {
  host_writes_.push_back({&region, to, {from.begin(), from.end()}, Clock::now() + machine().late});
}

void LateWrites::land_on_host() {
  for (const Write& late : host_writes_) write(late.region, late.to, late.bytes);
  host_writes_.clear();
}

void LateWrites::write(const Region* region, std::byte* to, std::span<const std::byte> from) {
  count_access(to, from.size());
  if (region == nullptr || !region->device) {
    std::copy(from.begin(), from.end(), to);
  } else if (!from.empty() && machine().gpu_memory != GpuMemory::blocked) {
    counter(Count::device_bytes).add(from.size());
    if (machine().late.count() == 0) return region->device->write(to, from);
    writes_.push_back({region, to, {from.begin(), from.end()}, Clock::now() + machine().late});
  }
}

void LateWrites::read(const Region* region, std::span<std::byte> to, const std::byte* from) {
  count_access(from, to.size());
  if (region == nullptr || !region->device) {
    std::copy_n(from, to.size(), to.begin());
  } else if (!to.empty()) {
    counter(Count::device_bytes).add(to.size());
    region->device->read(to, from);
  }
}

void LateWrites::land(Clock::time_point now, const Region* region) {
  if (!host_writes_.empty() && host_writes_.front().due <= now) land_on_host();
  for (auto late = writes_.begin(); late != writes_.end() && late->due <= now;) {
    if (region == nullptr || late->region == region) {
      late->region->device->write(late->to, late->bytes);
      late = writes_.erase(late);
    } else {
      ++late;
    }
  }
}

}  // namespace shim
