// Registered host or GPU memory, between guards that are not registered.
#pragma once

#include "host/gpu_context.h"
#include "onesided/rma_group.h"

namespace weft::test {

using Data = std::vector<uint8_t>;

Data random_data(size_t size, uint64_t seed);

class Segment {
 public:
  // Collective. It is in host memory if `gpu` is null, and starts as zeros.
  Segment(const RmaGroup& group, size_t size, const GpuContext* gpu, uint64_t flags = 0);
  Segment(const Segment&) = delete;
  ~Segment() { deregister(); }

  // It stays as it is after `deregister`, for tests of stale handles.
  Place at(uint64_t offset) const { return {handles_.user, offset}; }
  size_t size() const { return expected_.size() - 2 * guard; }
  void deregister();

  void write(size_t offset, const Data& data);
  Data read(size_t offset, size_t size) { return load(guard + offset, size); }
  uint64_t word(size_t offset);

  // Notes what the network should have written.
  void expect(size_t offset, const Data& data);
  // Throws Failure unless every byte, guards included, is as written or expected.
  void verify();

 private:
  static constexpr size_t guard = 64 * KiB;

  // These count from the start of the first guard.
  void store(size_t position, const Data& data);
  Data load(size_t position, size_t size);

  const RmaGroup& group_;
  Data expected_;
  Data host_;
  std::optional<GpuBuffer> device_;
  std::optional<GpuStream> stream_;
  uint8_t* memory_ = nullptr;
  SegmentHandles handles_;
};

}  // namespace weft::test
