// What a rank's log says of the paths that its traffic took.
#pragma once

#include <string>
#include <vector>

#include "meter.h"

namespace weft::bench {

std::string rank_log(const std::string& log_prefix, unsigned rank);
// Has the next NCCL that starts in this process log there.
void direct_log(const std::string& log);

// The name of the rank's network. Throws if that is not the one asked for: NCCL replaces a plugin
// that fails by Socket, without a warning.
std::string verify_network(const std::string& log, const MeterOptions& options);
// Whether some connection is by NVLink or shared memory.
bool goes_around_network(const std::string& log);

// Short phrases, such as "provider efa" and "GPUDirect on". None holds a name or an address.
std::vector<std::string> paths_in(const std::string& log);
// One line for the phrases of all ranks.
std::string paths_text(const std::vector<std::string>& phrases);
// What such a line says: whether Weft was the network, whether it followed a profile's tuning, and
// its provider.
bool is_weft(const std::string& paths);
bool is_tuned(const std::string& paths);
std::string provider_in(const std::string& paths);

}  // namespace weft::bench
