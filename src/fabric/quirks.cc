#include "fabric/quirks.h"

namespace weft {
namespace {

// Before 1.18.2 these change their tree of keys without a lock, and registering costs them nothing.
constexpr Quirks over_tcp(std::string_view provider, int preference) {
  return {.provider = provider,
          .preference = preference,
          .latency = 0,
          .over_ip = true,
          .connected = true,
          .whole_words = true,
          .registering = Registering::alone,
          .closes_in_mid_read_from = FI_VERSION(1, 18)};
}

constexpr Quirks table[] = {
    {.provider = "efa-direct",
     .preference = 90,
     .latency = 75,
     .write_proof = FI_DELIVERY_COMPLETE,
     .acknowledges_before_placing = true,
     .unguarded_queue = true,
     .write_lengths = true,
     .shares_doorbells = true,
     .copies_to_gpu = true,
     .frames_on_second_endpoint = true,
     .removes_displaced_from = FI_VERSION(2, 6)},
    {.provider = "efa",
     .preference = 80,
     .latency = 75,
     .may_emulate_writes = true,
     .stalls_after_failed_send = true,
     .write_proof = FI_DELIVERY_COMPLETE,
     .send_proof = FI_DELIVERY_COMPLETE,
     .write_lengths = true,
     .copies_to_gpu = true,
     .removes_displaced_from = FI_VERSION(2, 6)},
    {.provider = "cxi",
     .preference = 70,
     .latency = 3,
     .prefers_tagged = true,
     .whole_words = true,
     .only_writedata = true,
     .drain_before_close = true,
     .caches_keys = true,
     .write_proof = FI_DELIVERY_COMPLETE,
     .send_proof = FI_MATCH_COMPLETE,
     .long_sends_prove_nothing = true,
     .shares_doorbells = true,
     .registering = Registering::if_thread_safe,
     .domain_hint = "the job probably has no VNI; under Slurm, a job on one node needs "
                    "--network=single_node_vni",
     .needs_cache_monitor = true,
     .dmabuf_from = FI_VERSION(2, 5),
     .cancels_safely_from = FI_VERSION(2, 6),
     .no_cuda_calls_variable = "FI_CXI_DISABLE_NON_INJECT_MSG_IDC"},
    {.provider = "opx",
     .preference = 60,
     .latency = 3,
     .prefers_tagged = true,
     .queue_for_each_endpoint = true,
     .registering = Registering::alone,
     .dmabuf_from = FI_VERSION(2, 6),
     .write_data_from = FI_VERSION(2, 1),
     .virtual_addresses_from = FI_VERSION(2, 1),
     .most_shards = 1,
     .card_variable = "FI_OPX_HFI_SELECT"},
    {.provider = "verbs;ofi_rxm",
     .preference = 50,
     .latency = 3,
     .whole_words = true,
     .drain_before_close = true,
     .unsafe_segments = true,
     .acknowledges_before_placing = true,
     .gpu_by_writes_only = true},
    over_tcp("net", 41),  // what 1.17 calls net is tcp from 1.18 on, and better than its own tcp
    over_tcp("tcp", 40),
    // It also lists plain Ethernet ports, where tcp is the better choice.
    {.provider = "psm3",
     .preference = 10,
     .latency = 3,
     .prefers_tagged = true,
     .registering = Registering::if_thread_safe,
     .software_fabrics = "TCP- UDP- shm self",
     .dmabuf_from = UINT32_MAX},
    {.provider = "shm", .software_fabrics = "shm"},
    {.provider = "sm2", .software_fabrics = "sm2"},
    {.provider = "sockets", .over_ip = true, .whole_words = true},
    {.provider = "udp;ofi_rxd", .over_ip = true, .whole_words = true},
};

constexpr Quirks unknown{};

}  // namespace

const Quirks& quirks_of(std::string_view provider) {
  for (const Quirks& quirks : table) {
    if (quirks.provider == provider) return quirks;
  }
  return unknown;
}

}  // namespace weft
