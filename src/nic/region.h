// Memory that is registered on every open lane of a device.
#pragma once

#include <atomic>
#include <condition_variable>
#include <mutex>
#include <utility>
#include <vector>

#include "base/list.h"
#include "base/polite_mutex.h"
#include "fabric/domain.h"
#include "host/descriptor.h"
#include "host/gpu.h"
#include "wire/format.h"

namespace weft {

class Region;

struct RegionRequest {
  Memory memory;
  GpuAllocation allocation;  // for GPU memory
  bool writable = false;     // by peers
  bool readable = false;     // by peers

  // Whether one region can serve both.
  bool is_like(const RegionRequest& other) const {
    return allocation.id == other.allocation.id && memory.gpu == other.memory.gpu &&
           writable == other.writable && readable == other.readable;
  }
};

// The domains in which a device's regions are registered, and the regions themselves.
//
// Registration is slow, and most providers let it run beside traffic. So the registrar has its own
// lock, and needs no device lock. It does not hold its lock during a registration, which may wait
// for a GPU kernel, which may wait for a new peer's ring to be registered.
class Registrar {
 public:
  // `may_repeat` says that memory may have to be registered again after its first time.
  Registrar(const Nic& nic, size_t lanes, bool may_repeat)
      : nic_(nic), may_repeat_(may_repeat), places_(lanes) {}

  struct Place {
    unsigned rail = 0;
    unsigned lane = 0;
    Domain* domain = nullptr;            // null while it is not open
    const Endpoint* endpoint = nullptr;  // it matters under FI_MR_ENDPOINT
    PoliteMutex* worker_lock = nullptr;  // keeps the lane's worker out of the domain, if it has one
  };

  // Registers all regions, present and future, on the lanes of one rail. If that throws, none is.
  void add_rail(std::span<const Place> places);
  void remove_rail(unsigned rail);

 private:
  friend class Region;

  using Lock = std::unique_lock<std::mutex>;

  void add(Region& region);
  void remove(Region& region);
  void update_all(Lock& lock);
  void update(Lock& lock, Region& region, std::span<const Place> wanted);

  const Nic& nic_;
  const bool may_repeat_;
  std::mutex mutex_;
  std::condition_variable updated_;
  std::vector<Place> places_;  // by lane
  List<Region> regions_;
  List<Region> outdated_;  // since `places_` changed
};

// Any thread may make or end one. The device's lock guards its count of uses.
class Region : public Hook<> {
 public:
  Region(Registrar& registrar, const RegionRequest& request);
  ~Region();

  const RegionRequest& request() const { return request_; }
  bool on_gpu() const { return request_.memory.gpu >= 0; }
  // Whether a transfer on the device of `registrar` may use this range.
  bool covers(const Registrar& registrar, const std::byte* data, size_t size,
              bool peer_writes) const {
    const Memory& memory = request_.memory;
    const size_t offset =
        reinterpret_cast<uintptr_t>(data) - reinterpret_cast<uintptr_t>(memory.data);
    return &registrar == &registrar_ && (request_.writable || !peer_writes) &&
           offset <= memory.size && size <= memory.size - offset;
  }
  // Whether an open request uses it.
  bool busy() const { return uses_ > 0; }

  // These two change when a rail opens, which is before any link on it comes up.
  void* descriptor(unsigned lane) const {
    return bindings_[lane].descriptor.load(std::memory_order_relaxed);
  }
  uint64_t key(unsigned rail) const { return keys_[rail].load(std::memory_order_relaxed); }
  // How a peer names `byte`.
  uint64_t address_of(const std::byte* byte) const {
    return reinterpret_cast<uintptr_t>(byte) - origin_;
  }

 private:
  friend class Registrar;
  friend class RegionUse;

  struct Binding {
    Registration registration;
    std::atomic<void*> descriptor = nullptr;
    PoliteMutex* worker_lock = nullptr;
    bool bound = false;

    std::unique_lock<PoliteMutex> keep_worker_out() const {
      return worker_lock ? std::unique_lock(*worker_lock) : std::unique_lock<PoliteMutex>();
    }
  };

  // Registers it in the places that are open, and in no others.
  void follow(std::span<const Registrar::Place> places);
  void bind(const Registrar::Place& place);

  Registrar& registrar_;
  RegionRequest request_;
  const uintptr_t origin_;
  const uint64_t wished_key_;
  Descriptor dmabuf_;              // our own copy, where we may have to register again
  std::vector<Binding> bindings_;  // by lane
  std::array<std::atomic<uint64_t>, wire::max_rails> keys_{};
  unsigned uses_ = 0;
  bool updating_ = false;  // some thread is in `follow`; the registrar's lock guards this
};

// A request's claim on a region, or on none.
class RegionUse {
 public:
  RegionUse() = default;
  RegionUse(const RegionUse&) = delete;
  ~RegionUse() { set(nullptr); }

  void set(Region* region) {
    if (region != nullptr) ++region->uses_;
    if (Region* old = std::exchange(region_, region)) --old->uses_;
  }
  Region* get() const { return region_; }
  bool on_gpu() const { return region_ != nullptr && region_->on_gpu(); }
  Region* operator->() const { return region_; }

 private:
  Region* region_ = nullptr;
};

}  // namespace weft
