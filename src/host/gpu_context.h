// Work on a GPU that leaves the calling thread's context as it was, from any thread.
//
// Every call here may wait for a running kernel, so none belongs on NCCL's threads while they move
// data, nor on the keeper. Failures throw. A context must outlive what was made from it.
#pragma once

#include <cstddef>
#include <cstdint>

#include "host/gpu.h"

namespace weft {

class GpuContext {
 public:
  // The GPU's primary context. If nobody else holds it, it ends with this object.
  GpuContext(const GpuDriver& driver, int gpu);
  // The context that owns the allocation.
  GpuContext(const GpuDriver& driver, const GpuAllocation& allocation);
  GpuContext(const GpuContext&) = delete;
  GpuContext& operator=(const GpuContext&) = delete;
  ~GpuContext();

  const GpuDriver& driver() const { return driver_; }
  int gpu() const { return gpu_; }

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
    int capture_mode_ = 2;  // "relaxed" until it is exchanged for the thread's own
  };

 private:
  const GpuDriver& driver_;
  int gpu_;
  void* handle_ = nullptr;
  bool retained_ = false;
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

// A private stream that never waits for the application's. Its copies happen in order.
class GpuStream {
 public:
  explicit GpuStream(const GpuContext& context);
  GpuStream(const GpuStream&) = delete;
  GpuStream& operator=(const GpuStream&) = delete;
  ~GpuStream();  // waits for its copies

  void copy_to_gpu(void* target, const void* source, size_t size);
  void copy_to_host(void* target, const void* source, size_t size);
  void synchronize() const;

 private:
  const GpuContext& context_;
  void* handle_ = nullptr;
};

}  // namespace weft
