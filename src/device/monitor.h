// The one background thread. It serves the listeners, reads the sidebands, polls the devices that
// nobody else is polling, runs their timers, and answers `weft stats`. It waits for a device's lock
// only briefly.
#pragma once

#include <mutex>
#include <thread>
#include <vector>

#include "device/device.h"
#include "inquiry/query_server.h"
#include "report/stats_server.h"

namespace weft {

// Any thread may call it.
class Monitor {
 public:
  explicit Monitor(const Settings& settings);
  ~Monitor() { stop(); }

  Wakeup& wakeup() { return wakeup_; }
  // What its devices share.
  SidebandListener& sideband_listener() { return sideband_listener_; }
  Resources& resources() { return resources_; }
  // The device must outlive the thread.
  void add(Device& device);
  // Waits for the thread to end, for at most `patience`.
  void stop(Time patience = Time::max());

 private:
  void run();
  std::vector<DeviceReport> report();

  Wakeup wakeup_;
  SidebandListener sideband_listener_;
  QueryServer queries_;
  Resources resources_;
  StatsServer stats_;
  std::mutex mutex_;
  std::vector<Device*> devices_;
  std::atomic<bool> stopping_ = false;
  std::atomic<bool> ended_ = false;
  std::thread thread_;
};

}  // namespace weft
