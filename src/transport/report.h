// What a device tells `weft stats`.
#pragma once

#include "report/report.h"
#include "transport/progress.h"

namespace weft {

// The caller holds the device's lock.
DeviceReport report_on(const Resources& resources, const Progress& progress);

}  // namespace weft
