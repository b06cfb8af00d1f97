// The environment of a process whose other threads read it at any time.
#pragma once

#include <string_view>

namespace weft {

// Empty when it is unset. What NCCL's configuration files set is here too: see nccl_conf.h.
std::string_view variable(const char* name);
// One of NCCL's numeric variables, as NCCL reads it: "0x10" is 16, "1 # on" is 1, and "true" is 0.
long long nccl_number(const char* name, long long when_unset = 0);

// Unlike setenv, this frees and moves nothing, so a concurrent getenv is safe. The text outlives
// the library. It does nothing, and says so, unless the variable's value is still `expected`.
bool exchange_variable(std::string_view name, std::string_view expected, std::string_view value);

}  // namespace weft
