// What this process holds.
#pragma once

#include <cstddef>
#include <string>

#include "support/wait.h"

namespace weft::test {

long open_descriptors();
long running_threads();
long threads_named(const std::string& name);
// The heap in use, as the allocator counts it.
long heap_bytes();
long resident_bytes();
Seconds processor_time();
bool is_mapped(const std::string& file);

}  // namespace weft::test
