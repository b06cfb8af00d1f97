// GDRCopy, loaded at run time. It maps memory of an NVIDIA GPU for the CPU, which can then change a
// word there with one store, and without the GPU's driver.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

namespace weft {

class GdrCopy {
 public:
  // Null where the host lacks the library or its kernel driver, as most do.
  static std::unique_ptr<GdrCopy> open();

  GdrCopy(const GdrCopy&) = delete;
  GdrCopy& operator=(const GdrCopy&) = delete;
  ~GdrCopy();

 private:
  friend class GpuMapping;

  explicit GdrCopy(void* handle) : handle_(handle) {}

  void* handle_;
};

// It takes room in the GPU's window on the PCI bus, which may be as small as 256 MiB. So it throws
// when the memory cannot be mapped, and the caller should have another way. It must end before the
// memory is freed, and before `gdrcopy` does.
class GpuMapping {
 public:
  GpuMapping(const GdrCopy& gdrcopy, void* data, size_t size);
  GpuMapping(const GpuMapping&) = delete;
  GpuMapping& operator=(const GpuMapping&) = delete;
  ~GpuMapping();

  // Any thread may call these, for an aligned word at `offset` from `data`. A load crosses the bus
  // and back, which takes about a microsecond. Neither is ordered with the copies of a GpuStream.
  uint64_t load(size_t offset) const;
  void store(size_t offset, uint64_t value) const;

 private:
  uint64_t& word_at(size_t offset) const;

  const GdrCopy& gdrcopy_;
  unsigned long pinned_ = 0;
  size_t lead_;  // from the start of the first page to `data`
  size_t size_;  // of whole pages
  void* pages_ = nullptr;
};

}  // namespace weft
