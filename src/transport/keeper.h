// The one background thread. It reads the lines, polls the devices that nobody else is polling,
// keeps their timers, and answers `weft stats`. It waits for a device's lock only briefly.
#pragma once

#include <mutex>
#include <thread>
#include <vector>

#include "report/stats_server.h"
#include "transport/bell.h"

namespace weft {

class Device;

class Keeper {
 public:
  explicit Keeper(const Settings& settings);
  ~Keeper() { stop(); }

  Bell& bell() { return bell_; }
  // The device must outlive the thread.
  void add(Device& device);
  void stop();

 private:
  void run();
  std::vector<DeviceReport> report();

  Bell bell_;
  StatsServer stats_;
  std::mutex mutex_;
  std::vector<Device*> devices_;
  std::atomic<bool> stopping_ = false;
  std::thread thread_;
};

}  // namespace weft
