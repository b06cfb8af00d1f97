// The stand-in's face as libamdhip64.so.6, where each thread has a current GPU and no context.
#include "stand_in.h"

using namespace stand_in;

namespace {

thread_local int current_gpu = 0;

}  // namespace

STAND_IN_EXPORT int hipInit(unsigned) { return start(__func__); }
STAND_IN_EXPORT int hipDriverGetVersion(int* version) { return *version = 60241133, 0; }
STAND_IN_EXPORT int hipDrvGetErrorName(int error, const char** name) {
  return error_name(error, name);
}
STAND_IN_EXPORT int hipGetDeviceCount(int* count) {
  return (*count = gpu_count()) > 0 ? 0 : no_device;
}
STAND_IN_EXPORT int hipDeviceGetName(char* text, int size, int gpu) {
  return gpu_name(text, size, gpu);
}
STAND_IN_EXPORT int hipDeviceGetPCIBusId(char* text, int size, int gpu) {
  return bus_id(text, size, gpu);
}
STAND_IN_EXPORT int hipGetDevice(int* gpu) { return *gpu = current_gpu, 0; }
STAND_IN_EXPORT int hipSetDevice(int gpu) { return current_gpu = gpu, 0; }
STAND_IN_EXPORT int hipThreadExchangeStreamCaptureMode(int* mode) {
  return exchange_capture_mode(mode);
}

STAND_IN_EXPORT int hipMalloc(void** pointer, size_t size) {
  return fails(__func__, current_gpu) ? invalid_value : allocate(pointer, size, current_gpu);
}
STAND_IN_EXPORT int hipFree(void* pointer) { return release(pointer); }
STAND_IN_EXPORT int hipDrvPointerGetAttributes(unsigned count, const int* keys, void** values,
                                               const void* pointer) {
  constexpr int context = 1;
  for (unsigned i = 0; i < count; ++i) {
    if (keys[i] == context) return not_supported;
    if (const int error = pointer_attribute(values[i], keys[i], pointer)) return error;
  }
  return 0;
}
STAND_IN_EXPORT int hsa_amd_portable_export_dmabuf(const void* pointer, size_t size,
                                                   int* descriptor, uint64_t* offset) {
  *offset = 0;
  return export_dmabuf(descriptor, pointer, size);
}
STAND_IN_EXPORT int hipHostRegister(void*, size_t, unsigned) { return 0; }
STAND_IN_EXPORT int hipHostUnregister(void*) { return finish_all(); }

STAND_IN_EXPORT int hipStreamCreateWithFlags(Stream** stream, unsigned flags) {
  return flags == 1 ? create_stream(stream) : invalid_value;
}
STAND_IN_EXPORT int hipStreamDestroy(Stream* stream) { return destroy_stream(stream); }
STAND_IN_EXPORT int hipStreamSynchronize(Stream*) { return finish_all(); }
STAND_IN_EXPORT int hipStreamWriteValue64(Stream* stream, void* word, uint64_t value, unsigned) {
  return store_later(stream, {{word, value}});
}

STAND_IN_EXPORT int hipMemcpyHtoDAsync(void* target, const void* source, size_t size,
                                       Stream* stream) {
  return contents(target, size) ? copy_later(stream, {{target, source, size}}) : invalid_value;
}
STAND_IN_EXPORT int hipMemcpyDtoHAsync(void* target, const void* source, size_t size,
                                       Stream* stream) {
  return contents(source, size) ? copy_later(stream, {{target, source, size}}) : invalid_value;
}
STAND_IN_EXPORT int hipMemcpy(void* target, const void* source, size_t size, int direction) {
  constexpr int host_to_device = 1;
  return (direction == host_to_device ? copy_to_gpu : copy_to_host)(target, source, size);
}
