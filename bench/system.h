// The few things that the benchmark asks of Linux, and of lists of text.
#pragma once

#include <chrono>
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
// Makes an empty file, and throws if the name is taken.
void claim_file(const std::string& path);
// Leaves the old file as it was unless all of `text` could be written.
void replace_file(const std::string& path, std::string_view text);

std::string joined(const std::vector<std::string>& texts, std::string_view separator);
// The first of each, in their order.
std::vector<std::string> distinct(const std::vector<std::string>& texts);

}  // namespace weft::bench
