// A stand-in for libgdrapi.so.2, on the memory of the stand-in for libcuda.so.1. Like a host
// without the kernel driver, it does not open unless STAND_IN_GDRCOPY is set.
#include <cerrno>
#include <cstdlib>

#include "stand_in.h"

namespace {

constexpr size_t gpu_page = 64 << 10;

struct Session {
  int pins = 0;
};

struct Pin {
  void* contents;
  size_t size;
  bool mapped = false;
};

struct Handle {
  Pin* pin;
};

}  // namespace

STAND_IN_EXPORT Session* gdr_open() {
  return std::getenv("STAND_IN_GDRCOPY") != nullptr ? new Session : nullptr;
}

STAND_IN_EXPORT int gdr_close(Session* session) {
  if (session->pins != 0) std::abort();
  delete session;
  return 0;
}

STAND_IN_EXPORT int gdr_pin_buffer(Session* session, void* start, size_t size, uint64_t, uint32_t,
                                   Handle* handle) {
  void* contents = stand_in_contents(start);
  if (contents == nullptr || reinterpret_cast<uintptr_t>(start) % gpu_page != 0) return EINVAL;
  handle->pin = new Pin{contents, size};
  ++session->pins;
  return 0;
}

// Only hosts whose CPU has its own link to the GPU take the one flag.
STAND_IN_EXPORT int gdr_pin_buffer_v2(Session* session, void* start, size_t size, uint32_t flags,
                                      Handle* handle) {
  return flags != 0 ? EINVAL : gdr_pin_buffer(session, start, size, 0, 0, handle);
}

STAND_IN_EXPORT int gdr_unpin_buffer(Session* session, Handle handle) {
  if (handle.pin->mapped) std::abort();
  delete handle.pin;
  --session->pins;
  return 0;
}

// STAND_IN_GDRCOPY is the size of the largest range that the GPU's window has room for.
STAND_IN_EXPORT int gdr_map(Session*, Handle handle, void** address, size_t size) {
  if (size != handle.pin->size || size % gpu_page != 0) return EINVAL;
  const char* room = std::getenv("STAND_IN_GDRCOPY");
  if (room == nullptr || size > std::strtoull(room, nullptr, 10)) return ENOMEM;
  *address = handle.pin->contents;
  handle.pin->mapped = true;
  return 0;
}

STAND_IN_EXPORT int gdr_unmap(Session*, Handle handle, void* address, size_t size) {
  if (address != handle.pin->contents || size != handle.pin->size) return EINVAL;
  handle.pin->mapped = false;
  return 0;
}
