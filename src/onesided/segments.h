// Memory that all ranks of a group have registered together, a part each.
#pragma once

#include <memory>
#include <unordered_map>
#include <vector>

#include "host/gdrcopy.h"
#include "nic/region.h"

namespace weft::onesided {

constexpr bool fits(uint64_t offset, uint64_t size, uint64_t whole) {
  return offset <= whole && size <= whole - offset;
}

// Our own part.
struct LocalPart {
  std::byte* data = nullptr;
  size_t size = 0;
  bool on_gpu = false;
  bool never_reset = false;             // nothing but signals changes its words
  std::unique_ptr<Region> region;       // null for GPU memory that the NIC cannot reach
  std::unique_ptr<GpuMapping> mapping;  // if the CPU can change its words on the GPU
  // What a never-reset segment's words hold, by offset. Only the GPU agent uses it.
  std::unordered_map<uint64_t, uint64_t> values;
};

// What one rank has said about its part, and how far our dealings with it have come.
struct RemotePart {
  bool known = false;
  bool ok = false;
  bool reachable = false;  // by the NIC
  bool on_gpu = false;
  bool withdrawn = false;  // by the rank
  bool release_owed = false;
  bool released = false;  // it is done with our part
  unsigned users = 0;     // our operations on its part
  uint64_t size = 0;
  uint64_t address = 0;
  wire::Keys keys{};
};

// The device's lock guards it.
struct Segment {
  enum class State {
    announced,  // by another rank, ahead of us
    registering,
    usable,
    leaving,  // what was begun is finished
    gone,
  };

  // Whether a peer may still reach these bytes.
  bool serves(uint64_t offset, uint64_t size) const {
    return state != State::announced && state != State::gone && fits(offset, size, local.size);
  }

  uint32_t index = 0;
  State state = State::announced;
  LocalPart local;
  unsigned users = 0;               // our operations on our part
  std::vector<RemotePart> remotes;  // by rank
};

using Segments = std::unordered_map<uint32_t, Segment>;

// A byte in a segment, on a rank that the context gives.
struct Place {
  Segment* segment = nullptr;
  uint64_t offset = 0;
};

}  // namespace weft::onesided
