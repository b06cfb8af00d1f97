// What later libfabric versions added, spelt out so that the 1.17 headers are enough to build.
#pragma once

#include <rdma/fabric.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_eq.h>

#include <algorithm>

namespace weft::compat {

// Providers read and write our structs by the version that we ask for. This file has the layouts
// up to 1.22.
inline uint32_t api_version() { return std::min<uint32_t>(fi_version(), FI_VERSION(1, 22)); }

// Before 1.19, tcp's fi_trywait leaves the queue's descriptor readable for good. A wait set, which
// later versions deprecate, does not.
inline bool has_working_trywait() { return fi_version() >= FI_VERSION(1, 19); }

// A flag of fi_getinfo, with which rxm asks for the provider beneath it. It gives that provider's
// own offers though FI_PROVIDER names only the two together.
inline constexpr uint64_t beneath_layers = 1ULL << 58;

inline constexpr int get_fd = FI_GET_VAL + 3;  // a command for fi_control, from 2.2

inline constexpr uint64_t mr_dmabuf = 1ULL << 40;

// Options at the level FI_OPT_ENDPOINT.
inline constexpr int opt_cuda_api_permitted = 10;       // bool, from 1.18
inline constexpr int opt_shared_memory_permitted = 11;  // bool, from 1.21
inline constexpr int opt_max_msg_size = 12;             // size_t, from 1.22
inline constexpr int opt_efa_first = -(0xefa << 16);
inline constexpr int opt_efa_emulated_write = opt_efa_first + 2;      // bool
inline constexpr int opt_efa_write_in_order_128 = opt_efa_first + 6;  // bool

// Commands for fi_control on a domain of cxi. Each takes a bool.
inline constexpr int cxi_first = -(0xccc << 16);
inline constexpr int cxi_set_optimized_mrs = cxi_first + 5;
inline constexpr int cxi_set_key_cache = cxi_first + 7;

// With mr_dmabuf, fi_mr_attr::mr_iov points to one of these.
struct DmaBuf {
  int fd;
  uint64_t offset;
  size_t len;
  void* base_addr;
};

// A struct followed by zeroed room for the fields that later versions appended.
template <class Struct>
struct Extended : Struct {
  uint64_t later_fields[8];
};

}  // namespace weft::compat
