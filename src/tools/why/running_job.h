// Watches a running job from one of its hosts.
#pragma once

#include <optional>
#include <vector>

#include "report/report.h"

namespace weft {

// Two reports, `interval` apart, from each process of this host and of the hosts to which the
// connections of `job` lead. Those hosts have `timeout` to answer.
std::vector<Dump> watch_job(const std::optional<std::string>& job, Time interval, Time timeout);

}  // namespace weft
