// What the profiles that match a host choose for it, and the setting of variables that the user
// left unset. docs/tuning.md lists every change that Weft makes to the environment.
#pragma once

#include <map>
#include <string>
#include <string_view>

#include "base/settings.h"

namespace weft {

struct Default {
  std::string value;  // empty where a profile says to leave it alone
  std::string file;
};

// By the name of a variable, such as NCCL_BUFFSIZE, or of a property of the NICs, such as latency.
using Defaults = std::map<std::string, Default, std::less<>>;

// Empty if there is none.
std::string_view value_of(const Defaults& defaults, std::string_view name);

// Drops the properties of the NICs for which the user has a setting.
void drop_overruled(const Settings& settings, Defaults& defaults);

bool is_libfabric_variable(std::string_view name);
bool is_nccl_variable(std::string_view name);  // or RCCL's

// Whether NCCL_NET names a network that is not Weft. Older releases of NCCL start every plugin
// before they compare names, and NCCL's variables must then be left to that network.
bool another_network_is_named();

// Each sets its own variables, and drops those that the user has set.
void set_libfabric_defaults(Defaults& defaults);
void set_nccl_defaults(Defaults& defaults);

// Like "NCCL_CROSS_NIC=1, latency=3 us (my.profile); NCCL_BUFFSIZE=8388608 (other.profile)".
std::string defaults_text(const Defaults& defaults);

// Sets one variable, with a log line, if its value is still `replacing`.
bool set_variable(const char* name, std::string_view value, std::string_view reason,
                  std::string_view replacing = "");

}  // namespace weft
