// The memory that a group's members have registered together.
#pragma once

#include <map>
#include <memory>
#include <optional>

#include "onesided/notices.h"
#include "onesided/stage.h"
#include "transport/device.h"

namespace weft::onesided {

struct Segment {
  std::byte* data = nullptr;
  size_t size = 0;
  bool on_gpu = false;
  Region* region = nullptr;     // null for GPU memory that goes through the stage
  std::vector<uint64_t> sizes;  // by rank
  unsigned pieces = 0;          // under way
  bool leaving = false;
};

// What to register. `direct` is empty for GPU memory that the NIC cannot reach.
struct SegmentRequest {
  std::byte* data;
  size_t size;
  std::optional<GpuAllocation> allocation;
  std::optional<RegionRequest> direct;
  bool never_reset = false;   // nothing but signals changes its words
  bool strict_order = false;  // writes must reach it in the order in which they were made
};

constexpr bool fits(uint64_t offset, uint64_t size, uint64_t whole) {
  return offset <= whole && size <= whole - offset;
}

class Segments {
 public:
  // Regions are registered through `holder`, and go when it is closed.
  void hold_through(Receiver& holder) { holder_ = &holder; }

  Segment& add(uint64_t index, const SegmentRequest& request);
  void remove(uint64_t index);

  Segment* find(uint64_t index);
  // Null unless the range lies in a segment that is still in use here.
  Segment* find(Place place, uint64_t size);

  // Null until there is a segment on a GPU.
  Stage* stage() const { return stage_.get(); }
  Region* stage_region() const { return stage_region_; }

  // False if there is no such word.
  bool signal(Place place, uint64_t value);

 private:
  Receiver* holder_ = nullptr;
  std::map<uint64_t, Segment> segments_;
  std::unique_ptr<Stage> stage_;
  Region* stage_region_ = nullptr;
};

}  // namespace weft::onesided
