// How a device uses the machine: the settings, with every "auto" decided.
#pragma once

#include "base/clock.h"
#include "base/settings.h"
#include "fabric/inventory.h"
#include "transport/wire.h"

namespace weft {

struct Tuning {
  wire::Offer offer{};
  bool cpu_copies = false;  // the provider copies every byte, on the thread that calls it
  unsigned workers = 0;
  unsigned cpus = 1;  // this rank's share of the host
  size_t inline_max = 0;
  size_t stripe_min = 0;
  size_t most_posted_ahead = 0;
  size_t cq_size = 0;
  Time spin{};
};

// Call it when the device is first used: by then the other ranks on this host can be counted.
Tuning tune(const DevicePlan& plan, const Settings& settings);

size_t largest_transfer(const DevicePlan& plan);

}  // namespace weft
