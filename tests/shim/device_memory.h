// GPU memory, which an emulated NIC reaches only through the driver.
#pragma once

#include <rdma/fi_domain.h>

#include <deque>
#include <memory>
#include <span>

#include "settings.h"

namespace shim {

struct Region;

class DeviceMemory {
 public:
  // Null if `address` is not memory of that kind.
  static std::shared_ptr<DeviceMemory> reach(fi_hmem_iface interface, const void* address);

  virtual ~DeviceMemory() = default;
  virtual void read(std::span<std::byte> to, const std::byte* from) = 0;
  virtual void write(std::byte* to, std::span<const std::byte> from) = 0;
};

// Whether one is current on this thread.
bool has_cuda_context();

// A NIC's writes to a GPU are posted: they may land after their completion, and only a read through
// the same NIC is sure to push them home. Its writes to host memory keep their order on the bus, so
// there any later access does.
class LateWrites {
 public:
  // These also serve for host memory, where `region` may be null.
  void write(const Region* region, std::byte* to, std::span<const std::byte> from);
  static void read(const Region* region, std::span<std::byte> to, const std::byte* from);

  // For a write to host memory that the target is not told of.
  void write_unannounced(const Region& region, std::byte* to, std::span<const std::byte> from);
  void land_on_host();

  // Lands those that are due by `now`: to one region, or to all.
  void land(Clock::time_point now, const Region* region = nullptr);

 private:
  struct Write {
    const Region* region;
    std::byte* to;
    std::vector<std::byte> bytes;
    Clock::time_point due;
  };
  std::deque<Write> writes_;
  std::deque<Write> host_writes_;
};

}  // namespace shim
