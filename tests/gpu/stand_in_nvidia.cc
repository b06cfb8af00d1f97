// The stand-in's face as libcuda.so.1. Like the real one, it works only in a current context.
#include <algorithm>
#include <array>
#include <atomic>
#include <thread>

#include "stand_in.h"

using namespace stand_in;

namespace {

struct Context {
  std::atomic<int> holders = 0;
  std::atomic<int> gpu = 0;
  bool is_private = false;
};

std::array<Context, 16> primaries;
thread_local std::array<Context*, 16> stack;
thread_local size_t depth = 0;

std::atomic<bool> primaries_blocked = false;
std::atomic<int> private_contexts = 0;
std::atomic<int> time_slices = 0;

int current_gpu() {
  return depth == 0 || stack[depth - 1]->holders == 0 ? -1 : stack[depth - 1]->gpu.load();
}

bool in_private_context() { return depth > 0 && stack[depth - 1]->is_private; }

void use_engine(Stream* stream, bool copy_engine) {
  stream->on_copy_engine = copy_engine;
  if (!copy_engine && in_private_context()) ++time_slices;
}

bool takes_copy_engine(const Copy& copy) {
  return copy.size >= 32 << 10 || contents(copy.target, copy.size) == nullptr;
}

int copy_on(Stream* stream, const std::vector<Copy>& copies) {
  use_engine(stream, std::ranges::all_of(copies, takes_copy_engine));
  return copy_later(stream, copies);
}

int needs_context() { return current_gpu() < 0 ? invalid_context : 0; }

template <class Call, class... Arguments>
int in_context(Call call, Arguments&&... arguments) {
  return current_gpu() < 0 ? invalid_context : call(std::forward<Arguments>(arguments)...);
}

template <class Value>
int give(Value* out, Value value) {
  *out = value;
  return 0;
}

}  // namespace

STAND_IN_EXPORT int cuInit(unsigned) { return start(__func__); }
STAND_IN_EXPORT int cuDriverGetVersion(int* version) { return give(version, 12040); }
STAND_IN_EXPORT int cuGetErrorName(int error, const char** name) { return error_name(error, name); }
STAND_IN_EXPORT int cuDeviceGetCount(int* count) { return give(count, gpu_count()); }
STAND_IN_EXPORT int cuDeviceGet(int* device, int gpu) { return give(device, gpu); }
STAND_IN_EXPORT int cuDeviceGetName(char* text, int size, int gpu) {
  return gpu_name(text, size, gpu);
}
STAND_IN_EXPORT int cuDeviceGetPCIBusId(char* text, int size, int gpu) {
  return bus_id(text, size, gpu);
}

STAND_IN_EXPORT int cuDeviceGetAttribute(int* value, int key, int /*gpu*/) {
  switch (key) {
    case 116: return give(value, lacks("rdma") ? 0 : 1);
    case 118: return give(value, lacks("ordering") ? 0 : 100);
    case 124: return give(value, lacks("dmabuf") ? 0 : 1);
    default: return invalid_value;
  }
}

STAND_IN_EXPORT int cuDevicePrimaryCtxRetain(Context** context, int gpu) {
  if (fails(__func__, gpu)) return invalid_value;
  primaries.at(gpu).gpu = gpu;
  ++primaries.at(gpu).holders;
  return give(context, &primaries.at(gpu));
}
STAND_IN_EXPORT int cuDevicePrimaryCtxRelease_v2(int gpu) {
  return primaries.at(gpu).holders-- > 0 ? 0 : invalid_context;
}
STAND_IN_EXPORT int cuDevicePrimaryCtxGetState(int gpu, unsigned* /*flags*/, int* active) {
  return give(active, primaries.at(gpu).holders > 0 ? 1 : 0);
}
STAND_IN_EXPORT int cuCtxCreate_v2(Context** context, unsigned /*flags*/, int gpu) {
  if (fails(__func__, gpu)) return invalid_value;
  ++private_contexts;
  return give(context, stack.at(depth++) = new Context{1, gpu, true});
}
STAND_IN_EXPORT int cuCtxDestroy_v2(Context* context) {
  --private_contexts;
  delete context;
  return 0;
}
STAND_IN_EXPORT int cuCtxSetLimit(int, size_t) { return needs_context(); }
STAND_IN_EXPORT int cuCtxPushCurrent_v2(Context* context) {
  return give(&stack.at(depth++), context);
}
STAND_IN_EXPORT int cuCtxPopCurrent_v2(Context** context) {
  return depth == 0 ? invalid_context : give(context, stack.at(--depth));
}
STAND_IN_EXPORT int cuCtxGetDevice(int* gpu) {
  return current_gpu() < 0 ? invalid_context : give(gpu, current_gpu());
}
STAND_IN_EXPORT int cuThreadExchangeStreamCaptureMode(int* mode) {
  return exchange_capture_mode(mode);
}

STAND_IN_EXPORT int cuMemAlloc_v2(void** pointer, size_t size) {
  if (fails(__func__, current_gpu())) return invalid_value;
  return current_gpu() < 0 ? invalid_context : allocate(pointer, size, current_gpu());
}
STAND_IN_EXPORT int cuMemFree_v2(void* pointer) { return release(pointer); }
STAND_IN_EXPORT int cuPointerGetAttribute(void* value, int key, const void* pointer) {
  return pointer_attribute(value, key, pointer);
}
// Unlike the call for one attribute, this takes a host pointer as no error.
STAND_IN_EXPORT int cuPointerGetAttributes(unsigned count, const int* keys, void** values,
                                           const void* pointer) {
  for (unsigned i = 0; i < count; ++i) pointer_attribute(values[i], keys[i], pointer);
  return 0;
}
STAND_IN_EXPORT int cuMemGetHandleForAddressRange(int* descriptor, const void* pointer, size_t size,
                                                  int /*type*/, uint64_t /*flags*/) {
  return fails(__func__) ? invalid_value : export_dmabuf(descriptor, pointer, size);
}
STAND_IN_EXPORT int cuMemHostRegister_v2(void*, size_t, unsigned) { return needs_context(); }
STAND_IN_EXPORT int cuMemHostUnregister(void*) { return in_context(finish_all); }

// A stream that waited for the application's would deadlock with NCCL's kernels.
STAND_IN_EXPORT int cuStreamCreate(Stream** stream, unsigned flags) {
  return flags == 1 ? in_context(create_stream, stream) : invalid_value;
}
STAND_IN_EXPORT int cuStreamDestroy_v2(Stream* stream) {
  return in_context(destroy_stream, stream);
}
STAND_IN_EXPORT int cuStreamSynchronize(Stream* stream) {
  while (primaries_blocked && !in_private_context()) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  if (in_private_context()) stream->on_copy_engine = false;
  return in_context(finish_all);
}
STAND_IN_EXPORT int cuMemcpyHtoDAsync_v2(void* target, const void* source, size_t size,
                                         Stream* stream) {
  if (contents(target, size) == nullptr) return invalid_value;
  return in_context(copy_on, stream, std::vector<Copy>{{target, source, size}});
}
STAND_IN_EXPORT int cuMemcpyDtoHAsync_v2(void* target, const void* source, size_t size,
                                         Stream* stream) {
  if (contents(source, size) == nullptr) return invalid_value;
  return in_context(copy_on, stream, std::vector<Copy>{{target, source, size}});
}
STAND_IN_EXPORT int cuMemcpyBatchAsync_v2(void** targets, const void** sources, const size_t* sizes,
                                          size_t count, const void*, const size_t*, size_t,
                                          Stream* stream) {
  std::vector<Copy> copies(count);
  for (size_t i = 0; i < count; ++i) copies[i] = {targets[i], sources[i], sizes[i]};
  return in_context(copy_on, stream, copies);
}

struct RowsEnd {
  size_t x, y;
  int memory_type;
  char *host, *gpu, *array;
  size_t pitch;
};
struct Rows {
  RowsEnd source, target;
  size_t width, count;
};

// From the host only. The rows must lie in one allocation.
STAND_IN_EXPORT int cuMemcpy2DAsync_v2(const Rows* rows, Stream* stream) {
  const auto& [source, target, width, count] = *rows;
  if (source.memory_type != 1 || target.memory_type != 2 || width == 0 ||
      std::min(source.pitch, target.pitch) < width ||
      contents(target.gpu, (count - 1) * target.pitch + width) == nullptr) {
    return invalid_value;
  }
  std::vector<Copy> copies(count);
  for (size_t i = 0; i < count; ++i) {
    copies[i] = {target.gpu + i * target.pitch, source.host + i * source.pitch, width};
  }
  use_engine(stream, count > 1 && std::max(source.pitch, target.pitch) > width);
  return in_context(copy_later, stream, copies);
}

struct Operation {
  int kind;
  Store store;
  unsigned flags;
  uint64_t reserved[2];
};

STAND_IN_EXPORT int cuStreamBatchMemOp_v2(Stream* stream, unsigned count,
                                          const Operation* operations, unsigned /*flags*/) {
  constexpr int store_of_64_bits = 5;
  if (count >= 256) return invalid_value;
  std::vector<Store> stores(count);
  for (unsigned i = 0; i < count; ++i) {
    if (operations[i].kind != store_of_64_bits || operations[i].flags != 0) return invalid_value;
    stores[i] = operations[i].store;
  }
  use_engine(stream, stream->on_copy_engine);
  return in_context(store_later, stream, stores);
}

void stand_in_block_primary_contexts(bool blocked) { primaries_blocked = blocked; }
int stand_in_private_contexts() { return private_contexts; }
int stand_in_time_slices() { return time_slices; }
