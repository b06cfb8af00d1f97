// What a group and its channels work on together.
#pragma once

#include <functional>

#include "base/pool.h"
#include "onesided/gpu_work.h"

namespace weft::onesided {

// The device's lock guards it.
struct GroupState {
  Segment* find_segment(uint32_t index) {
    const auto found = segments.find(index);
    return found == segments.end() ? nullptr : &found->second;
  }

  // The group sets these. A Directory adds the segment that its rank announces ahead of us.
  const uint32_t ranks;
  Segments segments;
  uint32_t last_segment = 0;
  bool has_gpu = false;  // signals then go through `gpu_work`, to keep their order
  std::function<void()> on_gpu_work = [] {};

  // The channels fill these, and the group works them off.
  // NCCL may have 256 requests open for each of 129 contexts and 64 ranks, and refuses none.
  Pool<Operation> operations{1 << 22};
  Pool<OperationChunk> chunks{1 << 20};
  List<Initiator> busy;             // they have something to issue
  List<Operation, AmongGets> gets;  // with the flushes that wait for them
  GpuWork gpu_work;
  uint64_t events = 0;  // it grows whenever anything gets further
};

}  // namespace weft::onesided
