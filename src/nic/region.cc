#include "nic/region.h"

#include <fcntl.h>

#include "base/random.h"
#include "host/gpu_context.h"

namespace weft {

void Registrar::add_rail(std::span<const Place> places) {
  try {
    Lock lock(mutex_);
    for (const Place& place : places) places_[place.lane] = place;
    update_all(lock);
  } catch (...) {
    remove_rail(places.front().rail);
    throw;
  }
}

void Registrar::remove_rail(unsigned rail) {
  Lock lock(mutex_);
  for (Place& place : places_) {
    if (place.rail == rail) place = {};
  }
  update_all(lock);
}

void Registrar::add(Region& region) {
  try {
    Lock lock(mutex_);
    regions_.push_back(region);
    update(lock, region, places_);
  } catch (...) {
    remove(region);
    throw;
  }
}

void Registrar::remove(Region& region) {
  Lock lock(mutex_);
  updated_.wait(lock, [&] { return !region.updating_; });
  update(lock, region, {});
  region.unlink();
}

void Registrar::update_all(Lock& lock) {
  for (Region& region : regions_) outdated_.push_back(region);
  while (!outdated_.empty()) {
    Region& region = outdated_.front();
    if (region.updating_) {
      updated_.wait(lock);
    } else {
      regions_.push_back(region);
      update(lock, region, places_);
    }
  }
}

void Registrar::update(Lock& lock, Region& region, std::span<const Place> wanted) {
  const std::vector<Place> places(wanted.begin(), wanted.end());
  region.updating_ = true;
  lock.unlock();
  std::exception_ptr failure;
  try {
    region.follow(places);
  } catch (...) {
    failure = std::current_exception();
  }
  lock.lock();
  region.updating_ = false;
  updated_.notify_all();
  if (failure) std::rethrow_exception(failure);
}

Region::Region(Registrar& registrar, const RegionRequest& request)
    : registrar_(registrar),
      request_(request),
      origin_(reinterpret_cast<uintptr_t>(request.memory.data) -
              remote_address(registrar.nic_, request.memory, request.memory.data)),
      wished_key_(random_token()),
      bindings_(registrar.places_.size()) {
  Memory& memory = request_.memory;
  if (memory.dmabuf >= 0 && registrar.may_repeat_) {
    dmabuf_ = {fcntl(memory.dmabuf, F_DUPFD_CLOEXEC, 0), "keep the dma-buf descriptor"};
    memory.dmabuf = dmabuf_.get();
  }
  registrar.add(*this);
}

Region::~Region() { registrar_.remove(*this); }

void Region::follow(std::span<const Registrar::Place> places) {
  for (size_t lane = 0; lane < bindings_.size(); ++lane) {
    Binding& binding = bindings_[lane];
    const bool open = lane < places.size() && places[lane].domain != nullptr;
    if (open == binding.bound) continue;
    if (open) binding.worker_lock = places[lane].worker_lock;
    const auto held = binding.keep_worker_out();
    open ? bind(places[lane]) : void(binding.registration = {});
    binding.bound = open;
  }
}

// The lanes of a rail share a key, so that a grant needs one for each rail and not for each lane.
// Only providers that let us choose keys have several lanes.
void Region::bind(const Registrar::Place& place) {
  if (request_.memory.size == 0) return;
  uint64_t access = local_access;
  if (request_.writable) access |= FI_REMOTE_WRITE;
  if (request_.readable) access |= FI_REMOTE_READ;
  // The provider asks the GPU's driver about the memory, and a rail may open on any thread.
  std::optional<GpuContext> context;
  std::optional<GpuContext::Scope> scope;
  if (request_.allocation.id != 0)
    scope.emplace(context.emplace(*gpu_driver(), request_.allocation));
  Binding& binding = bindings_[place.lane];
  binding.registration =
      Registration(*place.domain, place.endpoint, request_.memory, access, wished_key_);
  binding.descriptor.store(binding.registration.descriptor(), std::memory_order_relaxed);
  keys_[place.rail].store(binding.registration.key(), std::memory_order_relaxed);
}

}  // namespace weft
