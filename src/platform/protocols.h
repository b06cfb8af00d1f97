// NCCL_PROTO and NCCL_ALGO, read as NCCL reads them.
//
// A value is like "LL,Simple;allreduce:^LL": a list for every collective, then lists for some.
// '^' switches on all that its list leaves out.
#pragma once

#include <array>
#include <string>
#include <string_view>

namespace weft {

// In the order of NCCL's numbers.
inline constexpr std::array<std::string_view, 3> protocol_names = {"LL", "LL128", "Simple"};
inline constexpr std::array<std::string_view, 7> algorithm_names = {
    "Tree", "Ring", "CollNetDirect", "CollNetChain", "NVLS", "NVLSTree", "PAT"};

// The LL protocols, whose kernels poll flags inside the data as it arrives.
struct Protocols {
  bool ll = false;     // needs each aligned 8 bytes placed in order
  bool ll128 = false;  // and each aligned 128
};

// Those that NCCL may use over the network, for any collective, under this value of NCCL_PROTO.
// `default_has_ll128` is whether NCCL, left to itself, may use LL128.
Protocols protocols_in_use(std::string_view nccl_proto, bool default_has_ll128);

bool is_protocol_list(std::string_view nccl_proto);
bool is_algorithm_list(std::string_view nccl_algo);

// One spelling for each meaning.
std::string normal_protocols(std::string_view nccl_proto, bool default_has_ll128);
std::string normal_algorithms(std::string_view nccl_algo);

}  // namespace weft
