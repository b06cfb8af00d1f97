// Work on a GPU that leaves the calling thread's context as it was, from any thread.
//
// Making or ending any object here may wait for a running kernel, so that does not belong on NCCL's
// threads while they move data, nor on a thread that answers peers. Failures throw. A context must
// outlive what was made from it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "host/gpu.h"

namespace weft {

class GpuContext {
  static constexpr int relaxed_capture = 2;

 public:
  // The GPU's primary context. If nobody else holds it, it ends with this object.
  GpuContext(const GpuDriver& driver, int gpu);
  // The context that owns the allocation.
  GpuContext(const GpuDriver& driver, const GpuAllocation& allocation);
  // A new context on an NVIDIA GPU, for copies alone. It has hardware queues and locks of its own,
  // so nothing that the program does holds its streams up. It takes about 260 MiB of an H100.
  struct Private {};
  GpuContext(const GpuDriver& driver, int gpu, Private);
  GpuContext(const GpuContext&) = delete;
  GpuContext& operator=(const GpuContext&) = delete;
  ~GpuContext();

  const GpuDriver& driver() const { return driver_; }
  int gpu() const { return gpu_; }
  bool is_private() const { return is_private_; }

  // Makes the context current, and keeps this thread's calls out of any other's graph capture.
  class Scope {
   public:
    explicit Scope(const GpuContext& context) noexcept;
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope();

   private:
    const GpuCalls& calls_;
    bool entered_ = false;
    int previous_gpu_ = 0;
    int capture_mode_ = relaxed_capture;  // until it is exchanged for the thread's own
  };

 private:
  const GpuDriver& driver_;
  int gpu_;
  void* handle_ = nullptr;
  bool retained_ = false;
  bool is_private_ = false;
};

// For start-up alone: later, NCCL may be capturing a graph, and freeing waits for its kernels.
class GpuBuffer {
 public:
  GpuBuffer(const GpuContext& context, size_t size);
  GpuBuffer(const GpuBuffer&) = delete;
  GpuBuffer& operator=(const GpuBuffer&) = delete;
  ~GpuBuffer();

  void* data() const { return data_; }
  size_t size() const { return size_; }

  struct Dmabuf {
    int descriptor = -1;  // the buffer closes it
    uint64_t offset = 0;
  };
  Dmabuf dmabuf();

 private:
  const GpuContext& context_;
  void* data_ = nullptr;
  size_t size_;
  Dmabuf dmabuf_;
};

// Pins host memory, without which a copy to or from it is not asynchronous.
class PinnedPages {
 public:
  PinnedPages(const GpuContext& context, void* data, size_t size);
  PinnedPages(const PinnedPages&) = delete;
  PinnedPages& operator=(const PinnedPages&) = delete;
  ~PinnedPages();

 private:
  const GpuContext& context_;
  void* data_;
};

struct GpuCopy {
  void* target;
  const void* source;
  size_t size;
};

// Rows of equal width, a constant pitch apart at each end. They are copied in any order.
struct GpuRows {
  void* target;
  size_t target_pitch;
  const void* source;
  size_t source_pitch;
  size_t width;
  size_t count;
};

// An aligned word of GPU memory, and its new value.
struct GpuStore {
  void* word;
  uint64_t value;
};

// A private stream that never waits for the application's. Its work happens in order, and the calls
// that add to it return at once if the host memory is pinned. One thread may use it at a time.
class GpuStream {
 public:
  explicit GpuStream(const GpuContext& context);
  GpuStream(const GpuStream&) = delete;
  GpuStream& operator=(const GpuStream&) = delete;
  ~GpuStream();  // waits for its copies

  void copy_to_gpu(void* target, const void* source, size_t size);
  void copy_to_host(void* target, const void* source, size_t size);
  // The same as those calls for each in turn, but in as few calls as the driver allows. Copies that
  // follow one another at both ends become one, so such neighbours must share an allocation.
  void copy_to_gpu(std::span<const GpuCopy> copies);
  void copy_to_host(std::span<const GpuCopy> copies);
  // On NVIDIA's GPUs only.
  void copy_to_gpu(const GpuRows& rows);
  // Writes each word in turn, once all earlier copies and stores are visible to kernels.
  void store(std::span<const GpuStore> stores);

  void synchronize() const;

 private:
  // The parallel arrays that the driver takes. They are kept to save allocations.
  struct Batch {
    std::vector<void*> targets;
    std::vector<const void*> sources;
    std::vector<size_t> sizes;
    std::vector<std::pair<uintptr_t, size_t>> by_target;

    void assign(std::span<const GpuCopy> copies);
    bool targets_overlap();
  };

  void copy_all(std::span<const GpuCopy> copies, decltype(&GpuCalls::copy_to_gpu) copy_one);

  const GpuContext& context_;
  void* handle_ = nullptr;
  Batch batch_;
};

}  // namespace weft
