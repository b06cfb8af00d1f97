#include "device/monitor.h"

#include <poll.h>

#include <algorithm>

#include "base/log.h"
#include "host/limits.h"
#include "host/thread.h"

namespace weft {
namespace {

// A sleep longer than this is cut short by a call on any device.
constexpr Time light_sleep = 5ms;
constexpr Time longest_sleep = 1s;
constexpr Time listener_pace = 10ms;  // while a caller has yet to speak

// A bulk link costs each end two descriptors, and they may take a quarter of all.
size_t affordable_bulk_links() {
  constexpr uint64_t plenty = 256;
  return std::min(plenty, limit_of(Resource::descriptors).value_or(UINT64_MAX) / 8);
}

Access access_of(const Privacy& privacy) {
  const std::optional<Secret> key = privacy.query_key();
  return {secret_text(privacy.password()), key ? secret_text(*key) : ""};
}

}  // namespace

Monitor::Monitor(const Settings& settings)
    : sideband_listener_(
          settings, {query_byte, [this](PrivateDescriptor it) { queries_.admit(std::move(it)); }}),
      queries_(access_of(sideband_listener_.privacy())),
      resources_(affordable_bulk_links(), settings.buffer_memory),
      stats_(
          settings, [this] { return report(); }, access_of(sideband_listener_.privacy())),
      thread_(start_thread("weft-monitor", [this] { run(); })) {}

std::vector<DeviceReport> Monitor::report() {
  const std::lock_guard lock(mutex_);
  std::vector<DeviceReport> reports;
  reports.reserve(devices_.size());
  for (Device* device : devices_) reports.push_back(device->report());
  return reports;
}

void Monitor::add(Device& device) {
  const std::lock_guard lock(mutex_);
  devices_.push_back(&device);
  wakeup_.wake();
}

void Monitor::stop(Time patience) {
  stopping_ = true;
  wakeup_.wake();
  for (const auto start = SteadyClock::now(); !ended_; std::this_thread::sleep_for(50us)) {
    if (SteadyClock::now() - start > patience) return;
  }
  if (thread_.joinable()) thread_.join();
}

void Monitor::run() {
  enum { wakeup, stats, sidebands, links, first_device };
  StreamListeners& listeners = resources_.listeners;
  std::vector<pollfd> sources{{wakeup_.descriptor(), POLLIN, 0},
                              {stats_.descriptor(), POLLIN, 0},
                              {sideband_listener_.descriptor(), POLLIN, 0},
                              {listeners.descriptor(), POLLIN, 0}};
  std::vector<Device*> devices;
  std::string last_error;
  Time pace{};
  while (!stopping_) {
    wakeup_.set_asleep(pace > light_sleep);
    // A call since the last visit found nobody asleep to wake.
    if (std::ranges::any_of(devices, &Device::was_called)) pace = std::min(pace, light_sleep);
    const timespec timeout{pace / 1s, (pace % 1s).count()};
    ppoll(sources.data(), sources.size(), &timeout, nullptr);
    wakeup_.set_asleep(false);
    pace = longest_sleep;
    try {
      if (sources[wakeup].revents != 0) {
        wakeup_.reset();
        const std::lock_guard lock(mutex_);
        while (devices.size() < devices_.size()) {
          Device* device = devices.emplace_back(devices_[devices.size()]);
          sources.push_back({device->sideband_server().descriptor(), POLLIN, 0});
        }
      }
      sideband_listener_.serve(sources[sidebands].revents != 0);
      const bool called =
          (sources[links].revents != 0 || listeners.needs_service()) && listeners.serve();
      if (listeners.needs_service()) pace = listener_pace;
      for (size_t i = 0; i < devices.size(); ++i) {
        const bool news =
            devices[i]->sideband_server().serve(sources[first_device + i].revents != 0);
        pace = std::min(pace, devices[i]->visit(news || called));
      }
      pace = std::min(pace, stats_.serve(sources[stats].revents != 0));
    } catch (const std::exception& error) {
      if (last_error != error.what()) log::warn("{}", last_error = error.what());
      pace = {};
      std::this_thread::sleep_for(light_sleep);
    }
  }
  ended_ = true;
  queries_.stop();
  stats_.finish();
}

}  // namespace weft
