// What the command prints. Results go to standard output, and all else to standard error.
#pragma once

#include <string>
#include <vector>

#include "base/text.h"
#include "weft/abi/common.h"

namespace weft {

// Throws if the text cannot be written.
void print_text(std::string_view text);

// One line.
template <class... Arguments>
void print(fmt::format_string<Arguments...> pattern, Arguments&&... arguments) {
  print_text(format_arguments(pattern, fmt::make_format_args(arguments...)) + '\n');
}

using Row = std::vector<std::string>;

// `alignment` has a '<' or a '>' for each column, and its last one serves for the rest.
void print_table(const std::vector<Row>& rows, std::string_view alignment = "<");

// To three figures, such as "1.25 GB" for (1.25e9, "B") or "31.0 us" for (31e-6, "s").
std::string si_text(double value, std::string_view unit);

extern const char* program_name;
// One line on standard error, after the name of the program.
void complain(std::string_view line) noexcept;

// Warnings, or everything under NCCL_DEBUG=INFO or TRACE.
abi::LogLevel wanted_log_level();
// Stands in for NCCL's logger, and prints what is wanted.
void log_to_stderr(abi::LogLevel level, unsigned long subsystems, const char* file, int line,
                   const char* pattern, ...) __attribute__((format(printf, 5, 6)));

}  // namespace weft
