// A stand-in for a GPU driver, built both as libcuda.so.1 and as libamdhip64.so.6. Its GPU memory
// faults when the CPU touches it, and a freed address is the next to be given out.
//
//   STAND_IN_GPUS   the GPUs' bus ids, with commas between, or "none" (0000:10:1c.0)
//   STAND_IN_FAIL   the name of a call that fails, then ":N" if only for GPU N
//   STAND_IN_LACKS  any of rdma, dmabuf and ordering
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#define STAND_IN_EXPORT extern "C" __attribute__((visibility("default")))

// So far, in this process.
STAND_IN_EXPORT int stand_in_allocations(int gpu);
// The calls that have added work to a stream, likewise.
STAND_IN_EXPORT uint64_t stand_in_stream_calls();
// The next copy on a stream is not made. Its call runs `instead`, and gives that result.
STAND_IN_EXPORT void stand_in_intercept_next_copy(int (*instead)());
// NVIDIA's face only. While the program blocks its context, as a kernel or a blocking copy can, a
// wait for a stream there does not return.
STAND_IN_EXPORT void stand_in_block_primary_contexts(bool blocked);
// The contexts, other than primary ones, that exist now.
STAND_IN_EXPORT int stand_in_private_contexts();
// The calls in those that a real GPU would leave to its compute engine, and so to a time slice.
STAND_IN_EXPORT int stand_in_time_slices();
// Where the CPU can reach what lies at an address in GPU memory. Null for any other address.
STAND_IN_EXPORT void* stand_in_contents(const void* pointer);

// What the two vendors' faces share. An int is a result code, of which 0 is success.
namespace stand_in {

inline constexpr int invalid_value = 1;
inline constexpr int no_device = 100;
inline constexpr int invalid_context = 201;
inline constexpr int not_supported = 801;

int gpu_count();
bool lacks(const char* ability);
bool fails(const char* call, int gpu = -1);

int start(const char* call);
int gpu_name(char* text, int size, int gpu);
int bus_id(char* text, int size, int gpu);
int error_name(int error, const char** name);
int exchange_capture_mode(int* mode);

int allocate(void** pointer, size_t size, int gpu);
int release(void* pointer);
int pointer_attribute(void* value, int key, const void* pointer);
int export_dmabuf(int* descriptor, const void* pointer, size_t size);
int copy_to_gpu(void* target, const void* source, size_t size);
int copy_to_host(void* target, const void* source, size_t size);
// Null unless the whole range is GPU memory.
void* contents(const void* pointer, size_t size);

// A stream. All streams share one queue of work.
struct Stream {
  bool on_copy_engine = false;  // its last work was a copy there, and has not been awaited
};

struct Copy {
  void* target;
  const void* source;
  size_t size;
};

int create_stream(Stream** stream);
int destroy_stream(Stream* stream);
int finish_all();
int copy_later(Stream* stream, std::vector<Copy> copies);
struct Store {
  void* word;
  uint64_t value;
};

int store_later(Stream* stream, std::vector<Store> stores);

}  // namespace stand_in
