// What this process holds.
#pragma once

#include <cstddef>
#include <set>
#include <string>
#include <vector>

#include "support/wait.h"

namespace weft::test {

long open_descriptors();
// The descriptors of its IPv4 and IPv6 sockets.
std::vector<int> ip_sockets();
std::set<uint16_t> listening_ports();
long running_threads();
long threads_named(const std::string& name);
// The heap in use, as the allocator counts it.
long heap_bytes();
long resident_bytes();
Seconds processor_time();
bool is_mapped(const std::string& file);

}  // namespace weft::test
