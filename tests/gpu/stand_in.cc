#include "stand_in.h"

#include <sys/mman.h>

#include <algorithm>
#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

namespace stand_in {
namespace {

constexpr size_t bus_id_length = sizeof "0000:10:1c.0" - 1;
constexpr size_t gpu_page = 64 << 10;

struct Allocation {
  std::vector<char> contents;
  int gpu = 0;
  uint64_t id = 0;  // 0 once it is freed
};

struct Gpus {
  std::mutex mutex;
  std::map<const char*, Allocation> allocations;  // by the address that nobody may touch
  std::map<int, int> made;
  uint64_t last_id = 0;
};

// Never destroyed: the plugin's threads may outlive this library's statics.
Gpus& gpus() {
  static Gpus& state = *new Gpus;
  return state;
}

std::string variable(const char* name, const char* otherwise = "") {
  const char* value = std::getenv(name);
  return value != nullptr ? value : otherwise;
}

std::string bus_ids() { return variable("STAND_IN_GPUS", "0000:10:1c.0"); }

// Calls `body` with the allocation that holds the whole range, and the contents at its start.
template <class Body>
int with_range(const void* pointer, size_t size, Body body) {
  const std::lock_guard lock(gpus().mutex);
  const auto* start = static_cast<const char*>(pointer);
  auto after = gpus().allocations.upper_bound(start);
  if (after == gpus().allocations.begin()) return invalid_value;
  auto& [base, allocation] = *--after;
  const size_t offset = start - base;
  if (allocation.id == 0 || offset + size > allocation.contents.size()) return invalid_value;
  body(allocation, allocation.contents.data() + offset);
  return 0;
}

// Addresses that start on a GPU page, and that fault.
void* reserve(size_t size) {
  void* start = mmap(nullptr, size + gpu_page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED) return nullptr;
  return static_cast<char*>(start) + gpu_page - reinterpret_cast<uintptr_t>(start) % gpu_page;
}

// A word is read in one piece, since GDRCopy may be storing to it.
void read_contents(void* target, char* contents, size_t size) {
  if (size != sizeof(uint64_t) || reinterpret_cast<uintptr_t>(contents) % size != 0) {
    std::memcpy(target, contents, size);
    return;
  }
  const uint64_t word = std::atomic_ref(*reinterpret_cast<uint64_t*>(contents));
  std::memcpy(target, &word, size);
}

}  // namespace

int gpu_count() { return static_cast<int>((bus_ids().size() + 1) / (bus_id_length + 1)); }

bool lacks(const char* ability) {
  return variable("STAND_IN_LACKS").find(ability) != std::string::npos;
}

bool fails(const char* call, int gpu) {
  const std::string wanted = variable("STAND_IN_FAIL");
  return wanted == call || wanted == std::string(call) + ":" + std::to_string(gpu);
}

int start(const char* call) { return fails(call) ? no_device : 0; }

int gpu_name(char* text, int size, int /*gpu*/) {
  std::snprintf(text, size, "Stand-in GPU");
  return 0;
}

// In capitals, as NVIDIA's driver has it.
int bus_id(char* text, int size, int gpu) {
  std::string id = bus_ids().substr(gpu * (bus_id_length + 1), bus_id_length);
  std::transform(id.begin(), id.end(), id.begin(), toupper);
  std::snprintf(text, size, "%s", id.c_str());
  return 0;
}

int error_name(int error, const char** name) {
  *name = error == no_device ? "ERROR_NO_DEVICE" : "ERROR_OF_THE_STAND_IN";
  return 0;
}

int exchange_capture_mode(int* mode) {
  thread_local int own_mode = 0;
  std::swap(own_mode, *mode);
  return 0;
}

int allocate(void** pointer, size_t size, int gpu) {
  const std::lock_guard lock(gpus().mutex);
  auto& allocations = gpus().allocations;
  const auto freed = std::find_if(allocations.begin(), allocations.end(), [&](const auto& entry) {
    return entry.second.id == 0 && entry.second.contents.size() == size;
  });
  *pointer = freed != allocations.end() ? const_cast<char*>(freed->first) : reserve(size);
  if (*pointer == nullptr) return invalid_value;
  allocations[static_cast<char*>(*pointer)] = {std::vector<char>(size), gpu, ++gpus().last_id};
  ++gpus().made[gpu];
  return 0;
}

int release(void* pointer) {
  finish_all();
  return with_range(pointer, 1, [](Allocation& allocation, char*) { allocation.id = 0; });
}

int pointer_attribute(void* value, int key, const void* pointer) {
  constexpr int context = 1, memory_type = 2, buffer_id = 7, ordinal = 9, device_memory = 2;
  return with_range(pointer, 1, [&](const Allocation& allocation, char*) {
    if (key == context) *static_cast<void**>(value) = nullptr;  // as for NCCL's own buffers
    if (key == memory_type) *static_cast<int*>(value) = device_memory;
    if (key == buffer_id) *static_cast<uint64_t*>(value) = allocation.id;
    if (key == ordinal) *static_cast<int*>(value) = allocation.gpu;
  });
}

int export_dmabuf(int* descriptor, const void* pointer, size_t size) {
  if (lacks("dmabuf")) return not_supported;
  return with_range(pointer, size, [&](const Allocation&, char*) {
    *descriptor = memfd_create("dma-buf", MFD_CLOEXEC);
  });
}

int copy_to_gpu(void* target, const void* source, size_t size) {
  return with_range(target, size, [&](const Allocation&, char* contents) {
    std::memcpy(contents, source, size);
  });
}

int copy_to_host(void* target, const void* source, size_t size) {
  return with_range(source, size, [&](const Allocation&, char* contents) {
    read_contents(target, contents, size);
  });
}

void* contents(const void* pointer, size_t size) {
  void* found = nullptr;
  with_range(pointer, size, [&](const Allocation&, char* start) { found = start; });
  return found;
}

}  // namespace stand_in

void* stand_in_contents(const void* pointer) { return stand_in::contents(pointer, 1); }

int stand_in_allocations(int gpu) {
  const std::lock_guard lock(stand_in::gpus().mutex);
  return stand_in::gpus().made[gpu];
}
