// The streams on which GPU agents copy, and the contexts that those run in.
//
// A kernel that waits for a signal holds up whatever shares a hardware queue with the work behind
// it, and a thread in a blocking cudaMemcpy or cudaFree holds up every copy of its context. So the
// agents copy in a private context wherever the driver gives them one.
#pragma once

#include <list>
#include <map>
#include <mutex>
#include <optional>

#include "base/pages.h"
#include "host/gpu_context.h"

namespace weft {

// A stream, with pinned memory to copy through.
struct GpuQueue {
  GpuQueue(const GpuContext& in, size_t size)
      : context(in), pages(size), pinned(in, pages.data(), pages.size()), stream(in) {}

  const GpuContext& context;
  Pages pages;
  PinnedPages pinned;
  GpuStream stream;
};

// A private context for each GPU, made when it is first needed. Ending one, or a queue in it, waits
// for the program's kernels, which may be waiting for another queue. So they all last as long as
// this object, which must outlive every group. Any thread may call it.
class PrivateGpuQueues {
 public:
  // Null where the GPU gives no private context. `size` must be the same in every call.
  GpuQueue* take(int gpu, size_t size);
  // Its stream must be idle.
  void give_back(GpuQueue& queue);

 private:
  struct Entry {
    Entry(const GpuContext& context, size_t size) : queue(context, size) {}

    GpuQueue queue;
    bool taken = true;
  };
  struct OnGpu {
    std::optional<GpuContext> context;
    std::list<Entry> entries;
    bool failed = false;
  };

  std::mutex mutex_;
  std::map<int, OnGpu> gpus_;
};

}  // namespace weft
