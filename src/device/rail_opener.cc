#include "device/rail_opener.h"

#include "base/log.h"
#include "host/thread.h"

namespace weft {

void RailOpener::tick() {
  Rail* rail = busy_ ? nullptr : rails_.begin_opening(clock_.now());
  if (rail == nullptr || (!stopped_ && start(*rail))) return;
  open(*rail);  // an abort is waiting for this, so a stall is the lesser harm
  rails_.end_opening(*rail, clock_.now());
}

bool RailOpener::start(Rail& rail) {
  if (thread_.joinable()) thread_.join();
  try {
    thread_ = start_thread("weft-opener", [this, &rail] { run(&rail); });
  } catch (const Error&) {
    return false;
  }
  busy_ = true;
  return true;
}

void RailOpener::stop() {
  {
    const std::lock_guard lock(device_mutex_);
    stopped_ = true;
  }
  if (thread_.joinable()) thread_.join();
}

void RailOpener::run(Rail* rail) {
  while (rail != nullptr) {
    std::unique_lock lock(device_mutex_, std::defer_lock);
    if (rail->nic().quirks->registering == Registering::alone) lock.lock();
    open(*rail);
    if (!lock) lock.lock();
    rails_.end_opening(*rail, clock_.now());
    rail = rails_.begin_opening(clock_.now());
    busy_ = rail != nullptr;
  }
}

void RailOpener::open(Rail& rail) {
  const unsigned bit = 1U << rail.index();
  try {
    rails_.open(rail);
    failing_ &= ~bit;
  } catch (const std::exception& error) {
    if ((std::exchange(failing_, failing_ | bit) & bit) != 0) return;
    log::warn("An endpoint cannot be replaced, and will be tried again: {}", error.what());
  }
}

}  // namespace weft
