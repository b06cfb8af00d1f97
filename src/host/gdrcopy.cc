#include "host/gdrcopy.h"

#include <dlfcn.h>

#include <atomic>
#include <cstring>
#include <mutex>

#include "base/rounding.h"
#include "base/status.h"

namespace weft {
namespace {

constexpr size_t gpu_page = 64 << 10;
constexpr uint32_t pin_through_pcie = 1;

// GDRCopy 2.x. Its memory handle is a struct of one unsigned long, which is passed as that would
// be. A result is 0 or an errno.
struct GdrCalls {
  template <class Function>
  Function* find(const char* name) const {
    return library != nullptr ? reinterpret_cast<Function*>(dlsym(library, name)) : nullptr;
  }

  using Open = void*();
  using Close = int(void*);
  using Pin = int(void*, unsigned long, size_t, uint64_t, uint32_t, unsigned long*);
  using PinWithFlags = int(void*, unsigned long, size_t, uint32_t, unsigned long*);
  using Unpin = int(void*, unsigned long);
  using Map = int(void*, unsigned long, void**, size_t);
  using Unmap = int(void*, unsigned long, void*, size_t);

  void* library = dlopen("libgdrapi.so.2", RTLD_NOW | RTLD_LOCAL);
  Open* open = find<Open>("gdr_open");
  Close* close = find<Close>("gdr_close");
  Pin* pin = find<Pin>("gdr_pin_buffer");
  PinWithFlags* pin_with_flags = find<PinWithFlags>("gdr_pin_buffer_v2");  // from 2.5 on
  Unpin* unpin = find<Unpin>("gdr_unpin_buffer");
  Map* map = find<Map>("gdr_map");
  Unmap* unmap = find<Unmap>("gdr_unmap");
};

// It is loaded once and never unloaded.
const GdrCalls& calls() {
  static const GdrCalls loaded;
  return loaded;
}

// The library is not thread-safe. Loads and stores do not enter it.
constinit std::mutex library_mutex;

// Where the CPU has a link of its own to the GPU, a store over that link could overtake what a NIC
// has written over PCIe. Other hosts refuse the flag, and have only PCIe.
int pin(void* gdrcopy, uintptr_t start, size_t size, unsigned long* pinned) {
  if (calls().pin_with_flags != nullptr &&
      calls().pin_with_flags(gdrcopy, start, size, pin_through_pcie, pinned) == 0) {
    return 0;
  }
  return calls().pin(gdrcopy, start, size, 0, 0, pinned);
}

}  // namespace

std::unique_ptr<GdrCopy> GdrCopy::open() {
  const std::lock_guard lock(library_mutex);
  void* handle = calls().open != nullptr ? calls().open() : nullptr;
  return std::unique_ptr<GdrCopy>(handle != nullptr ? new GdrCopy(handle) : nullptr);
}

GdrCopy::~GdrCopy() {
  const std::lock_guard lock(library_mutex);
  calls().close(handle_);
}

GpuMapping::GpuMapping(const GdrCopy& gdrcopy, void* data, size_t size)
    : gdrcopy_(gdrcopy),
      lead_(reinterpret_cast<uintptr_t>(data) % gpu_page),
      size_(round_up(lead_ + size, gpu_page)) {
  const std::lock_guard lock(library_mutex);
  int error = pin(gdrcopy_.handle_, reinterpret_cast<uintptr_t>(data) - lead_, size_, &pinned_);
  if (error == 0) {
    error = calls().map(gdrcopy_.handle_, pinned_, &pages_, size_);
    if (error == 0) return;
    calls().unpin(gdrcopy_.handle_, pinned_);
  }
  throw Error(Status::system_error, "GDRCopy cannot map {} bytes of GPU memory: {}", size,
              std::strerror(error));
}

GpuMapping::~GpuMapping() {
  const std::lock_guard lock(library_mutex);
  calls().unmap(gdrcopy_.handle_, pinned_, pages_, size_);
  calls().unpin(gdrcopy_.handle_, pinned_);
}

uint64_t& GpuMapping::word_at(size_t offset) const {
  return *reinterpret_cast<uint64_t*>(static_cast<std::byte*>(pages_) + lead_ + offset);
}

uint64_t GpuMapping::load(size_t offset) const {
  return std::atomic_ref(word_at(offset)).load(std::memory_order_acquire);
}

// The library's own copy does not promise to write a word in one piece. The mapping combines
// writes, so without the barrier the store might linger in the CPU, or be overtaken by the next.
void GpuMapping::store(size_t offset, uint64_t value) const {
#ifdef __aarch64__
  // Here C++'s barriers order stores only as the other CPUs see them.
  asm volatile("dmb sy; str %1, %0; dmb sy" : "=Q"(word_at(offset)) : "r"(value) : "memory");
#else
  std::atomic_ref(word_at(offset)).store(value, std::memory_order_release);
  __sync_synchronize();
#endif
}

}  // namespace weft
