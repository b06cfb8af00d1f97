// Log lines go through NCCL's logger and begin with "NET/OFI". Without a logger they are dropped.
#pragma once

#include "base/text.h"
#include "weft/abi/common.h"

namespace weft::log {

void set_logger(abi::Logger logger);
void write(abi::LogLevel level, const std::string& line);

template <class... Arguments>
[[gnu::cold, gnu::noinline]] void warn(fmt::format_string<Arguments...> pattern,
                                       Arguments&&... arguments) {
  write(abi::LogLevel::warn, format_arguments(pattern, fmt::make_format_args(arguments...)));
}

template <class... Arguments>
[[gnu::cold, gnu::noinline]] void info(fmt::format_string<Arguments...> pattern,
                                       Arguments&&... arguments) {
  write(abi::LogLevel::info, format_arguments(pattern, fmt::make_format_args(arguments...)));
}

}  // namespace weft::log
