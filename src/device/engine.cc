#include "device/engine.h"

#include <algorithm>

#include "base/log.h"
#include "base/random.h"
#include "device/standby.h"

namespace weft {
namespace {

// The low bits of a listener's token are its shard's place.
constexpr uint64_t shard_bits = 0xffff;
constexpr size_t most_devices = 4096;

static_assert(max_rails == wire::max_rails);

}  // namespace

Engine::Engine(Settings settings, std::vector<DevicePlan> plans) : settings_(std::move(settings)) {
  if (!plans.empty()) monitor_ = std::make_unique<Monitor>(settings_);
  for (DevicePlan& plan : plans) {
    std::string name = plan.name();
    const int number = static_cast<int>(listings_.size());
    listings_.push_back({std::move(plan), std::move(name), {number}});
  }
}

Engine::~Engine() {
  wind_down();
  // `wind_down` may have given up waiting for it, but it must end before the devices do.
  if (monitor_) monitor_->stop();
  shards_.clear();
}

// A signal handler may exit in the middle of a call. The locks of that call then stay held, and the
// monitor may be waiting for one of them.
void Engine::wind_down() {
  std::unique_lock lock(mutex_, lock_patience);
  std::vector<Device*> devices = lock ? open_devices() : std::vector<Device*>();
  bool interrupted = !lock;
  lock = {};
  interrupted |= std::erase_if(devices, [](Device* device) { return !device->say_farewell(); }) > 0;
  const bool aborted = interrupted || std::ranges::any_of(devices, &Device::was_aborted);
  for (Device* device : devices) device->await_farewell(aborted);
  for (Device* device : devices) device->leave(aborted);
  if (monitor_) monitor_->stop(interrupted ? lock_patience : Time::max());
  for (Device* device : devices) device->stop_threads();
}

int Engine::device_count() {
  const std::lock_guard lock(mutex_);
  return static_cast<int>(listings_.size());
}

const Listing& Engine::find_listing(int number) const {
  if (number < 0 || number >= std::ssize(listings_)) {
    throw Error(Status::invalid_argument, "Device {} is out of range: there are {}", number,
                listings_.size());
  }
  return listings_[number];
}

const Listing& Engine::listing(int number) {
  const std::lock_guard lock(mutex_);
  return find_listing(number);
}

int Engine::fuse(std::span<const int> members) {
  const std::lock_guard lock(mutex_);
  Listing fused{.members = {members.begin(), members.end()}};
  for (size_t number = 0; number < listings_.size(); ++number) {
    if (listings_[number].members == fused.members) return static_cast<int>(number);
  }
  fused.plan.rail_id = find_listing(members.front()).plan.rail_id;
  fused.plan.nccl_values = find_listing(members.front()).plan.nccl_values;
  std::vector<Nic>& rails = fused.plan.rails;
  for (const int member : members) {
    for (const Nic& nic : find_listing(member).plan.rails) {
      if (std::ranges::count(rails, nic.name, &Nic::name) > 0) {
        throw Error(Status::invalid_argument, "NIC {} is named twice in a fused device", nic.name);
      }
      if (!rails.empty() && nic.gpu != rails.front().gpu) {
        throw Error(Status::invalid_usage,
                    "NICs {} and {} differ in GPUDirect, and cannot be fused", rails.front().name,
                    nic.name);
      }
      rails.push_back(nic);
    }
  }
  if (listings_.size() >= most_devices) {
    throw Error(Status::invalid_usage, "No more than {} devices can be listed", listings_.size());
  }
  if (rails.size() > max_rails) {
    throw Error(Status::invalid_usage, "{} NICs cannot be fused: a device has at most {}",
                rails.size(), max_rails);
  }
  fused.name = fused.plan.name();
  log::info("Device {} fuses {}", listings_.size(), fused.name);
  listings_.push_back(std::move(fused));
  return static_cast<int>(listings_.size()) - 1;
}

// The NICs that the user has left out are not listed.
std::vector<Nic> Engine::standby_candidates() const {
  std::vector<Nic> nics;
  for (const Listing& each : listings_) {
    const std::vector<Nic>& rails = each.plan.rails;
    if (settings_.standby && each.members.size() == 1) {
      nics.insert(nics.end(), rails.begin(), rails.end());
    }
  }
  return nics;
}

// A communicator keeps to one shard: an unused one, or else a new one, or else the least used.
size_t Engine::shard_for(uint64_t context, int number, int traffic_class) {
  std::vector<size_t> places;
  for (size_t place = 0; place < shards_.size(); ++place) {
    if (shards_[place].number != number) continue;
    if (shards_[place].contexts.contains(context)) return place;
    places.push_back(place);
  }
  const unsigned most = find_listing(number).plan.rails.front().quirks->most_shards;
  const auto users = [&](size_t place) { return shards_[place].contexts.size(); };
  if (places.empty() ||
      (std::ranges::all_of(places, users) && shards_.size() < shard_bits - most_devices &&
       places.size() < settings_.shards.value_or(std::min(cpu_share(cpus_, settings_), most)))) {
    try {
      open_shard(number, traffic_class);
      places.push_back(shards_.size() - 1);
    } catch (const Error& error) {
      if (places.empty()) throw;
      log::info("A communicator shares {} with another: {}", listings_[number].name, error.what());
    }
  }
  const size_t chosen = std::ranges::min(places, {}, users);
  shards_[chosen].contexts.insert(context);
  return chosen;
}

void Engine::open_shard(int number, int traffic_class) {
  const DevicePlan& plan = find_listing(number).plan;
  shards_.push_back({number, std::make_unique<Device>(
                                 plan, choose_standbys(plan.rails, standby_candidates()), settings_,
                                 cpu_share(cpus_, settings_), traffic_class, *monitor_)});
  monitor_->add(*shards_.back().device);
}

std::vector<Device*> Engine::open_devices() const {
  std::vector<Device*> devices;
  devices.reserve(shards_.size());
  for (const Shard& shard : shards_) devices.push_back(shard.device.get());
  return devices;
}

void Engine::open_context(uint64_t context, int traffic_class) {
  const std::lock_guard lock(mutex_);
  traffic_classes_[context] = traffic_class;
}

void Engine::close_context(uint64_t context) {
  std::unique_lock lock(mutex_);
  const std::vector<Device*> devices = open_devices();
  lock.unlock();
  for (Device* device : devices) device->reclaim(context);
  lock.lock();
  traffic_classes_.erase(context);
  for (Shard& shard : shards_) shard.contexts.erase(context);
}

int Engine::traffic_class_of(uint64_t context) const {
  const auto found = traffic_classes_.find(context);
  return found == traffic_classes_.end() ? -1 : found->second;
}

Handle Engine::listen(uint64_t context, int number, bool for_group) {
  std::unique_lock lock(mutex_);
  const size_t place = shard_for(context, number, traffic_class_of(context));
  Device& device = *shards_[place].device;
  lock.unlock();
  return device.listen(context, (random_token() & ~shard_bits) | place, for_group);
}

Sender* Engine::connect(uint64_t context, int number, const void* handle, int traffic_class) {
  std::unique_lock lock(mutex_);
  const Handle checked = read_handle(handle, find_listing(number).plan.rails.front().provider);
  if (traffic_class < 0) traffic_class = traffic_class_of(context);
  const size_t place = shard_for(context, number, traffic_class);
  Device& device = *shards_[place].device;
  lock.unlock();
  return device.connect(context, checked, traffic_class);
}

Device* Engine::device_of_listener(uint64_t listener) {
  const std::lock_guard lock(mutex_);
  const size_t place = listener & shard_bits;
  return place < shards_.size() ? shards_[place].device.get() : nullptr;
}

Device& Engine::listening_device(uint64_t listener) {
  Device* device = device_of_listener(listener);
  if (device == nullptr) {
    throw Error(Status::invalid_argument, "The listener is not open");
  }
  return *device;
}

void Engine::close_listener(uint64_t listener) {
  if (Device* device = device_of_listener(listener)) device->close_listener(listener);
}

}  // namespace weft
