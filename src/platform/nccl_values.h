// NCCL's settings on which the ranks of a job must agree. NCCL does not compare them, and hangs or
// misreads its buffers where they differ.
#pragma once

#include <string>
#include <string_view>

#include "base/settings.h"

namespace weft {

inline constexpr long long usual_nccl_buffer = 4 << 20;  // without NCCL_BUFFSIZE

// Between hosts, send and receive use LL only if they have buffers for it. This is the setting that
// gives them those, or "".
std::string_view source_of_ll_buffers();

// What a host adds to NCCL's variables.
struct HostValues {
  bool default_has_ll128 = true;        // whether NCCL, left to itself, may use LL128 here
  bool protocols_chosen = false;        // whether NCCL_PROTO is the user's choice, and not Weft's
  float latency = 0;                    // what NCCL is told, from which it picks algorithms
  bool must_agree = true;               // the setting
  std::optional<PathClass> path_class;  // likewise
  bool collnet_is_on = false;           // the setting, as against auto or off
  std::string tunings = "none";         // their digest
};

// The values in force, in the form of DevicePlan::nccl_values.
std::string nccl_values(const HostValues& host);

}  // namespace weft
