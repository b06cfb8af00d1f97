// What the sessions of one device share. The device's lock guards all of it.
#pragma once

#include <memory_resource>

#include "base/clock.h"
#include "base/pool.h"
#include "base/random.h"
#include "transport/listeners.h"
#include "transport/request.h"

namespace weft {

class Control;
class Device;

inline constexpr uint64_t idle_poll = 4;

struct Resources {
  Resources(Device& owner, const DevicePlan& device_plan, const Settings& device_settings);

  Device& device;
  const DevicePlan& plan;
  const Settings& settings;
  const Tuning tuning;
  int traffic_class = -1;  // for endpoints opened from now on

  Rails rails;
  RegionCache regions{rails, settings.mr_cache};
  Listeners listeners;

  Pool<Send> sends{1 << 20};
  Pool<Receive> receives{wire::max_tickets};
  Pool<Part> parts{wire::max_tickets};
  Pool<Chunk> chunks{1 << 20};
  // For copies of what arrives early. It keeps what it has once been given.
  std::pmr::unsynchronized_pool_resource memory{{.largest_required_pool_block = 128 << 10}};

  AwakeClock clock;  // it ticks when the device is tended
  List<Control> unflushed;
  uint64_t poll_clock = 0;  // a poll adds 1, or `idle_poll` if it finds nothing
  uint32_t news = 0;        // counts small messages and grants written, and receives filled
  size_t open_requests = 0;
  uint64_t next_tag = random_token();
  size_t posted_ahead = 0;     // the chunks of open tagged parts that were not deferred
  bool needs_tending = false;  // something should not wait for the keeper
};

inline Resources::Resources(Device& owner, const DevicePlan& device_plan,
                            const Settings& device_settings)
    : device(owner), plan(device_plan), settings(device_settings), tuning(tune(plan, settings)) {
  unsigned lanes = 0;
  for (const Nic& nic : plan.rails) {
    lanes += rails.emplace_back(nic, rails.size(), lanes, tuning).lanes().size();
  }
}

}  // namespace weft
