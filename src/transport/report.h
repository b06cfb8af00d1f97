// What a device tells `weft stats`, in the format of host/presence.h.
#pragma once

#include <string>

#include "transport/progress.h"

namespace weft {

// The caller holds the device's lock.
std::string report_on(const Resources& resources, const Progress& progress);
// For a device whose lock cannot be had.
std::string report_stuck(const DevicePlan& plan);

}  // namespace weft
