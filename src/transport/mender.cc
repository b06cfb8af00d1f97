#include "transport/mender.h"

#include "base/log.h"
#include "host/thread.h"

namespace weft {

void Mender::tend(Time now) {
  if (busy_ || !progress_.lacks_station(now)) return;
  join();
  thread_ = start_thread("weft-mender", [this] { mend(); });
  busy_ = true;
}

void Mender::join() {
  if (thread_.joinable()) thread_.join();
}

void Mender::mend() {
  const std::lock_guard lock(device_mutex_);
  busy_ = false;
  try {
    progress_.open_stations();
    failing_ = false;
  } catch (const std::exception& error) {
    if (std::exchange(failing_, true)) return;
    log::warn("An endpoint cannot be replaced, and will be tried again: {}", error.what());
  }
}

}  // namespace weft
