// What a profile may set, and the values that each takes. docs/tuning.md lists them for users.
//
// Only tuning variables are listed, so a profile can neither load code nor name a file.
#pragma once

#include <string>
#include <string_view>

namespace weft {

// Whether this is a variable of NCCL, RCCL or libfabric that a profile may set.
bool is_tuning_variable(std::string_view name);
// Its value, in the spelling that its reader needs: NCCL would take "8M" for 8. Throws the cause if
// there is no such variable, or it takes no such value.
std::string read_variable(const std::string& name, std::string_view text);

// Whether this is a keyword that tells of the NICs, such as "latency".
bool is_nic_property(std::string_view keyword);
// Its value, in one spelling. Throws the cause if it takes no such value.
std::string read_nic_property(const std::string& keyword, std::string_view text);

}  // namespace weft
