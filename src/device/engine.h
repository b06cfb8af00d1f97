// The transport as a whole: the list of devices, which open when they are first used, and the
// monitor. Any thread may call it.
#pragma once

#include <deque>
#include <memory>
#include <mutex>
#include <set>
#include <span>
#include <unordered_map>

#include "device/monitor.h"

namespace weft {

// What does not change once a device is listed.
struct Listing {
  DevicePlan plan;
  std::string name;
  std::vector<int> members;  // the devices that it was fused from, or else itself
};

class Engine {
 public:
  Engine(Settings settings, std::vector<DevicePlan> plans);
  ~Engine();

  const Settings& settings() const { return settings_; }
  int device_count();
  // Throws for a number out of range.
  const Listing& listing(int number);
  // Lists a device with the rails of all of `members`, and returns its number.
  int fuse(std::span<const int> members);

  // A context stands for a communicator.
  void open_context(uint64_t context, int traffic_class);
  void close_context(uint64_t context);

  // A listener is known by its token, which stays harmless after the listener has gone.
  Handle listen(uint64_t context, int number, bool for_group);
  Device& listening_device(uint64_t listener);
  Sender* connect(uint64_t context, int number, const void* handle, int traffic_class);

  void close_listener(uint64_t listener);

  // For a process that is exiting, while other threads may still be making calls.
  void wind_down();

 private:
  // A device is opened once for each of several communicators, so that their threads share no lock.
  struct Shard {
    int number;
    std::unique_ptr<Device> device;
    std::set<uint64_t> contexts;
  };

  const Listing& find_listing(int number) const;
  std::vector<Nic> standby_candidates() const;
  size_t shard_for(uint64_t context, int number, int traffic_class);
  void open_shard(int number, int traffic_class);
  Device* device_of_listener(uint64_t listener);
  int traffic_class_of(uint64_t context) const;
  std::vector<Device*> open_devices() const;

  const Settings settings_;
  const CpuBudget cpus_ = cpu_budget();  // as the other ranks see it
  PoliteMutex mutex_;
  std::deque<Listing> listings_;
  std::vector<Shard> shards_;
  std::unordered_map<uint64_t, int> traffic_classes_;
  std::unique_ptr<Monitor> monitor_;  // none where Weft has stepped aside
};

}  // namespace weft
