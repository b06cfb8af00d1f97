// `weft stats --listen`: the host's metrics over HTTP.
#pragma once

#include <string>

namespace weft {

// `address` is [HOST:]PORT. It serves until the process is ended, and throws if it cannot listen.
int serve_metrics(const std::string& address);

}  // namespace weft
