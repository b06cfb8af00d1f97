// Opens standby rails and replaces shared endpoints, on a thread that lives for that moment. Both
// can be slow, and can wait on the GPU's driver, so neither the monitor nor NCCL's threads may do
// them, and the device's lock is not held meanwhile, unless the provider needs it for registration.
#pragma once

#include <thread>

#include "base/polite_mutex.h"
#include "nic/rails.h"

namespace weft {

// The device's lock guards it.
class RailOpener {
 public:
  RailOpener(PoliteMutex& device_mutex, Rails& rails, const AwakeClock& clock)
      : device_mutex_(device_mutex), rails_(rails), clock_(clock) {}

  // Starts the thread if a rail needs it.
  void tick();
  // Waits for the thread; from then on `tick` does the work. The caller does not hold the lock.
  void stop();

 private:
  bool start(Rail& rail);
  void run(Rail* rail);
  void open(Rail& rail);

  PoliteMutex& device_mutex_;
  Rails& rails_;
  const AwakeClock& clock_;
  std::thread thread_;
  bool busy_ = false;
  bool stopped_ = false;
  unsigned failing_ = 0;  // a bit for each rail; only the thread uses it
};

}  // namespace weft
