// The dispatch of a mixture-of-experts layer, as NCCL EP does it in its low-latency mode. A kernel
// makes one put for each token, and then sends a bare signal for each of 256 experts. The result is
// that of an all-to-all.
#pragma once

#include <cstdint>
#include <memory>
#include <span>

#include "nccl_library.h"

namespace weft::bench {

class Dispatch {
 public:
  virtual ~Dispatch() = default;

  // Sends each rank its `count` elements of the input, which are counted from `shift` on.
  virtual void enqueue(size_t shift, size_t count) = 0;
  virtual void clear_output() = 0;
  // Of the latest dispatch, in GPU memory.
  virtual const uint32_t* output() const = 0;
};

// Collective, and while no kernel runs. `input` is in GPU memory, and is copied. Throws unless this
// program was built with nvcc and with the device headers of this very NCCL.
std::unique_ptr<Dispatch> make_dispatch(const Nccl& nccl, void* comm, void* stream,
                                        std::span<const uint32_t> input);

}  // namespace weft::bench
