// Replaces a device's shared stations, on a thread that lives for that moment. Opening an endpoint
// can be slow, and registering GPU memory again can wait on the GPU's driver. The keeper must do
// neither.
#pragma once

#include <thread>

#include "base/polite_mutex.h"
#include "transport/progress.h"

namespace weft {

class Mender {
 public:
  Mender(PoliteMutex& device_mutex, Progress& progress)
      : device_mutex_(device_mutex), progress_(progress) {}

  // Starts work if there is any. The caller holds the device's lock.
  void tend(Time now);
  // The caller does not hold it.
  void join();

 private:
  void mend();

  PoliteMutex& device_mutex_;  // it guards the flags too
  Progress& progress_;
  std::thread thread_;
  bool busy_ = false;
  bool failing_ = false;
};

}  // namespace weft
