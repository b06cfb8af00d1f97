#include "device/engine.h"

#include <algorithm>

#include "base/log.h"
#include "base/random.h"
#include "device/standby.h"

namespace weft {
namespace {

// The low bits of a listener's token are its device's number.
constexpr uint64_t device_bits = 0xfff;

static_assert(max_rails == wire::max_rails);

}  // namespace

Engine::Engine(Settings settings, std::vector<DevicePlan> plans) : settings_(std::move(settings)) {
  if (!plans.empty()) monitor_ = std::make_unique<Monitor>(settings_);
  for (DevicePlan& plan : plans) {
    std::string name = plan.name();
    const int number = static_cast<int>(entries_.size());
    entries_.push_back({{std::move(plan), std::move(name), {number}}, nullptr});
  }
}

Engine::~Engine() {
  wind_down();
  entries_.clear();
}

void Engine::wind_down() {
  std::vector<Device*> devices = open_devices();
  std::erase_if(devices, [](Device* device) { return !device->say_farewell(); });
  if (monitor_) monitor_->stop();
  for (Device* device : devices) device->stop_threads();
}

int Engine::device_count() {
  const std::lock_guard lock(mutex_);
  return static_cast<int>(entries_.size());
}

Engine::Entry& Engine::entry(int number) {
  if (number < 0 || number >= std::ssize(entries_)) {
    throw Error(Status::invalid_argument, "Device {} is out of range: there are {}", number,
                entries_.size());
  }
  return entries_[number];
}

const Listing& Engine::listing(int number) {
  const std::lock_guard lock(mutex_);
  return entry(number).listing;
}

int Engine::fuse(std::span<const int> members) {
  const std::lock_guard lock(mutex_);
  Listing fused{.members = {members.begin(), members.end()}};
  for (size_t number = 0; number < entries_.size(); ++number) {
    if (entries_[number].listing.members == fused.members) return static_cast<int>(number);
  }
  fused.plan.rail_id = entry(members.front()).listing.plan.rail_id;
  fused.plan.nccl_values = entry(members.front()).listing.plan.nccl_values;
  std::vector<Nic>& rails = fused.plan.rails;
  for (const int member : members) {
    for (const Nic& nic : entry(member).listing.plan.rails) {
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
  if (entries_.size() > device_bits) {
    throw Error(Status::invalid_usage, "No more than {} devices can be listed", entries_.size());
  }
  if (rails.size() > max_rails) {
    throw Error(Status::invalid_usage, "{} NICs cannot be fused: a device has at most {}",
                rails.size(), max_rails);
  }
  fused.name = fused.plan.name();
  log::info("Device {} fuses {}", entries_.size(), fused.name);
  entries_.push_back({std::move(fused), nullptr});
  return static_cast<int>(entries_.size()) - 1;
}

// The NICs that the user has left out are not listed.
std::vector<Nic> Engine::standby_candidates() const {
  std::vector<Nic> nics;
  for (const Entry& each : entries_) {
    const std::vector<Nic>& rails = each.listing.plan.rails;
    if (settings_.standby && each.listing.members.size() == 1) {
      nics.insert(nics.end(), rails.begin(), rails.end());
    }
  }
  return nics;
}

Device& Engine::open(int number, int traffic_class) {
  const std::lock_guard lock(mutex_);
  Entry& found = entry(number);
  if (!found.device) {
    const DevicePlan& plan = found.listing.plan;
    found.device = std::make_unique<Device>(plan, choose_standbys(plan.rails, standby_candidates()),
                                            settings_, traffic_class, monitor_->wakeup());
    monitor_->add(*found.device);
  }
  return *found.device;
}

std::vector<Device*> Engine::open_devices() {
  const std::lock_guard lock(mutex_);
  std::vector<Device*> devices;
  for (const Entry& each : entries_) {
    if (each.device) devices.push_back(each.device.get());
  }
  return devices;
}

void Engine::open_context(uint64_t context, int traffic_class) {
  const std::lock_guard lock(mutex_);
  traffic_classes_[context] = traffic_class;
}

void Engine::close_context(uint64_t context) {
  for (Device* device : open_devices()) device->reclaim(context);
  const std::lock_guard lock(mutex_);
  traffic_classes_.erase(context);
}

int Engine::traffic_class_of(uint64_t context) {
  const std::lock_guard lock(mutex_);
  const auto found = traffic_classes_.find(context);
  return found == traffic_classes_.end() ? -1 : found->second;
}

Handle Engine::listen(uint64_t context, int number, bool for_group) {
  Device& device = open(number, traffic_class_of(context));
  return device.listen(context, (random_token() & ~device_bits) | number, for_group);
}

Sender* Engine::connect(uint64_t context, int number, const void* handle, int traffic_class) {
  const Handle checked = read_handle(handle, listing(number).plan.rails.front().provider);
  if (traffic_class < 0) traffic_class = traffic_class_of(context);
  return open(number, traffic_class).connect(context, checked, traffic_class);
}

Device* Engine::device_of_listener(uint64_t listener) {
  const std::lock_guard lock(mutex_);
  const size_t number = listener & device_bits;
  return number < entries_.size() ? entries_[number].device.get() : nullptr;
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
