// Formatting. The bulk of fmt is compiled once, in text.cc.
#pragma once

// fmt would print and terminate.
#define FMT_ASSERT(condition, message) ((void)0)
#include <fmt/core.h>

#include <string>
#include <string_view>

namespace weft {

std::string format_arguments(fmt::string_view pattern, fmt::format_args arguments);

// An object, because a call of a function with a string would find std::format too, from GCC 13.
struct Format {
  template <class... Arguments>
  [[gnu::noinline]] std::string operator()(fmt::format_string<Arguments...> pattern,
                                           Arguments&&... arguments) const {
    return format_arguments(pattern, fmt::make_format_args(arguments...));
  }
};
inline constexpr Format format;

// `text` up to its first NUL, with '?' for each byte that is not printable ASCII.
std::string printable(std::string_view text);

// The system's words for an errno value.
std::string errno_text(int error);

}  // namespace weft
