// The few things that the benchmark asks of Linux.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "host/descriptor.h"

namespace weft::bench {

// Returns `result`, or throws with errno's text if it is negative.
long checked(long result, std::string_view doing);

double wall_seconds();
// Used by all threads of this process.
double cpu_seconds();

// The lines of a file that hold `part`, each from there on. None if there is no such file.
std::vector<std::string> find_lines(const std::string& path, std::string_view part);
// Leaves the old file as it was unless all of `text` could be written.
void replace_file(const std::string& path, std::string_view text);

}  // namespace weft::bench
