#include "nic/region.h"

#include <fcntl.h>

#include "base/random.h"

namespace weft {

void Registrar::add_rail(std::span<const Place> places) {
  const std::lock_guard lock(places_mutex_);
  try {
    for (const Place& place : places) {
      places_[place.lane] = place;
      for (Region& region : regions_) region.bind(place);
    }
  } catch (...) {
    unbind_rail(places.front().rail);
    throw;
  }
}

void Registrar::remove_rail(unsigned rail) {
  const std::lock_guard lock(places_mutex_);
  unbind_rail(rail);
}

void Registrar::unbind_rail(unsigned rail) {
  for (Place& place : places_) {
    if (place.domain == nullptr || place.rail != rail) continue;
    for (Region& region : regions_) region.bindings_[place.lane].registration = {};
    place = {};
  }
}

Region::Region(Registrar& registrar, const RegionRequest& request)
    : registrar_(registrar),
      request_(request),
      origin_(reinterpret_cast<uintptr_t>(request.memory.data) -
              remote_address(registrar.nic_, request.memory, request.memory.data)),
      wished_key_(random_token()) {
  Memory& memory = request_.memory;
  if (memory.dmabuf >= 0 && registrar.may_repeat_) {
    dmabuf_ = {fcntl(memory.dmabuf, F_DUPFD_CLOEXEC, 0), "keep the dma-buf descriptor"};
    memory.dmabuf = dmabuf_.get();
  }
  const std::shared_lock lock(registrar.places_mutex_);
  bindings_ = std::vector<Binding>(registrar.places_.size());
  try {
    for (const Registrar::Place& place : registrar.places_) {
      if (place.domain != nullptr) bind(place);
    }
  } catch (...) {
    bindings_.clear();  // while their endpoints are certain to be open
    throw;
  }
  const std::lock_guard list_lock(registrar.list_mutex_);
  registrar.regions_.push_back(*this);
}

Region::~Region() {
  const std::shared_lock lock(registrar_.places_mutex_);
  bindings_.clear();
  const std::lock_guard list_lock(registrar_.list_mutex_);
  unlink();
}

// The lanes of a rail share a key, so that a grant needs one for each rail and not for each lane.
// Only providers that let us choose keys have several lanes.
void Region::bind(const Registrar::Place& place) {
  if (request_.memory.size == 0) return;
  uint64_t access = local_access;
  if (request_.writable) access |= FI_REMOTE_WRITE;
  // A flush is a read.
  if (request_.readable || (request_.writable && on_gpu())) access |= FI_REMOTE_READ;
  Binding& binding = bindings_[place.lane];
  binding.registration =
      Registration(*place.domain, place.endpoint, request_.memory, access, wished_key_);
  binding.descriptor.store(binding.registration.descriptor(), std::memory_order_relaxed);
  keys_[place.rail].store(binding.registration.key(), std::memory_order_relaxed);
}

}  // namespace weft
