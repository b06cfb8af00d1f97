// The entry points of NVIDIA's driver and of AMD's HIP runtime (ROCm 6 and later), declared by us
// so that neither SDK is needed. HIP mirrors CUDA's signatures and constants, so one list serves.
#pragma once

#include <dlfcn.h>

#include <cstddef>
#include <cstdint>

namespace weft {

enum class GpuVendor { nvidia, amd };

struct GpuSymbol {
  const char* name;
  void* address;  // null if this driver lacks it
};

template <class... Parameters>
struct GpuCall : GpuSymbol {
  int operator()(Parameters... arguments) const {
    constexpr int symbol_not_found = 500;
    if (address == nullptr) return symbol_not_found;
    return reinterpret_cast<int (*)(Parameters...)>(address)(arguments...);
  }
};

// A GPU is an int, and contexts, streams and GPU addresses are pointers.
struct GpuCalls {
  GpuVendor vendor;
  void* library;

  GpuSymbol find(const char* nvidia, const char* amd) const {
    const char* name = vendor == GpuVendor::nvidia ? nvidia : amd;
    return {name, name != nullptr ? dlsym(library, name) : nullptr};
  }

  GpuCall<unsigned> init{find("cuInit", "hipInit")};
  GpuCall<int*> version{find("cuDriverGetVersion", "hipDriverGetVersion")};
  GpuCall<int, const char**> error_name{find("cuGetErrorName", "hipDrvGetErrorName")};

  GpuCall<int*> gpu_count{find("cuDeviceGetCount", "hipGetDeviceCount")};
  GpuCall<char*, int, int> gpu_name{find("cuDeviceGetName", "hipDeviceGetName")};
  GpuCall<char*, int, int> gpu_bus_id{find("cuDeviceGetPCIBusId", "hipDeviceGetPCIBusId")};
  GpuCall<int*, int, int> gpu_attribute{find("cuDeviceGetAttribute", nullptr)};

  GpuCall<int*> current_gpu{find("cuCtxGetDevice", "hipGetDevice")};
  GpuCall<int> set_gpu{find(nullptr, "hipSetDevice")};
  GpuCall<void*> push_context{find("cuCtxPushCurrent_v2", nullptr)};
  GpuCall<void**> pop_context{find("cuCtxPopCurrent_v2", nullptr)};
  GpuCall<int, unsigned*, int*> primary_state{find("cuDevicePrimaryCtxGetState", nullptr)};
  GpuCall<void**, int> retain_primary{find("cuDevicePrimaryCtxRetain", nullptr)};
  GpuCall<int> release_primary{find("cuDevicePrimaryCtxRelease_v2", nullptr)};
  GpuCall<void**, unsigned, int> create_context{find("cuCtxCreate_v2", nullptr)};
  GpuCall<void*> destroy_context{find("cuCtxDestroy_v2", nullptr)};
  GpuCall<int, size_t> set_limit{find("cuCtxSetLimit", nullptr)};
  GpuCall<int*> exchange_capture_mode{
      find("cuThreadExchangeStreamCaptureMode", "hipThreadExchangeStreamCaptureMode")};

  GpuCall<void**, size_t> allocate{find("cuMemAlloc_v2", "hipMalloc")};
  GpuCall<void*> free{find("cuMemFree_v2", "hipFree")};
  GpuCall<unsigned, const int*, void**, const void*> pointer_attributes{
      find("cuPointerGetAttributes", "hipDrvPointerGetAttributes")};
  GpuCall<int*, const void*, size_t, int, uint64_t> export_range{
      find("cuMemGetHandleForAddressRange", nullptr)};
  GpuCall<const void*, size_t, int*, uint64_t*> export_dmabuf{
      find(nullptr, "hsa_amd_portable_export_dmabuf")};  // in a library that HIP loads
  GpuCall<void*, size_t, unsigned> pin{find("cuMemHostRegister_v2", "hipHostRegister")};
  GpuCall<void*> unpin{find("cuMemHostUnregister", "hipHostUnregister")};

  GpuCall<void**, unsigned> create_stream{find("cuStreamCreate", "hipStreamCreateWithFlags")};
  GpuCall<void*> destroy_stream{find("cuStreamDestroy_v2", "hipStreamDestroy")};
  GpuCall<void*> await_stream{find("cuStreamSynchronize", "hipStreamSynchronize")};
  GpuCall<void*, const void*, size_t, void*> copy_to_gpu{
      find("cuMemcpyHtoDAsync_v2", "hipMemcpyHtoDAsync")};
  GpuCall<void*, const void*, size_t, void*> copy_to_host{
      find("cuMemcpyDtoHAsync_v2", "hipMemcpyDtoHAsync")};
  // CUDA 13: (targets, sources, sizes, count, attributes, first copy of each, count, stream)
  GpuCall<void**, const void**, size_t*, size_t, const void*, const size_t*, size_t, void*>
      copy_batch{find("cuMemcpyBatchAsync_v2", nullptr)};
  GpuCall<const void*, void*> copy_rows{find("cuMemcpy2DAsync_v2", nullptr)};
  // (stream, count, operations, flags)
  GpuCall<void*, unsigned, void*, unsigned> store_batch{find("cuStreamBatchMemOp_v2", nullptr)};
  GpuCall<void*, void*, uint64_t, unsigned> store{find(nullptr, "hipStreamWriteValue64")};
};

}  // namespace weft
