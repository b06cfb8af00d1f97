// NCCL's settings on which the ranks of a job must agree. NCCL does not compare them, and hangs or
// misreads its buffers where they differ.
#pragma once

#include <string>
#include <string_view>

namespace weft {

inline constexpr long long usual_nccl_buffer = 4 << 20;  // without NCCL_BUFFSIZE

// Between hosts, send and receive use LL only if they have buffers for it. This is the setting that
// gives them those, or "".
std::string_view source_of_ll_buffers();

// Those in force, in the form of DevicePlan::nccl_values. `default_has_ll128` is whether NCCL, left
// to itself, may use LL128 here. `latency` is what it is told, from which it picks algorithms.
std::string nccl_values(bool default_has_ll128, float latency);

}  // namespace weft
