// What cannot be learnt from a provider by asking or trying.
#pragma once

#include <rdma/fabric.h>

#include <cstdint>
#include <string_view>

namespace weft {

// libfabric lets memory be registered while other threads move data, but not every provider locks.
enum class Registering {
  beside_traffic,
  if_thread_safe,  // in a domain that was opened with FI_THREAD_SAFE
  alone,
};

struct Quirks {
  std::string_view provider;  // the fabric's name where one provider has several, as efa does
  int preference = 0;         // the highest wins; at 0, only if FI_PROVIDER names it
  float latency = 20;         // of one hop, in microseconds

  // Its domains are IP interfaces, which the user picks with NCCL_SOCKET_IFNAME.
  bool over_ip = false;
  // Its endpoints are connections, and the CPU moves their bytes under a lock for each domain. So
  // each link has endpoints of its own, and bulk data can have lanes with workers.
  bool connected = false;
  // Tagged messages are its well-trodden path.
  bool prefers_tagged = false;
  // It has writes on every NIC, and an option that says whether they are only emulated.
  bool may_emulate_writes = false;
  // It numbers its messages, and once a send has failed the peer holds back all later ones for
  // good.
  bool stalls_after_failed_send = false;
  // It never splits an aligned 8 bytes, which is all that NCCL's LL protocol needs.
  bool whole_words = false;
  // fi_writemsg refuses completion data. fi_writedata may too, although there is room for some.
  bool only_writedata = false;
  // An endpoint must not close while peers still send to it, or wait for its sends.
  bool drain_before_close = false;
  // A completion queue can be read only while the first endpoint that was bound to it is enabled.
  bool queue_for_each_endpoint = false;
  // Unless its domain is told otherwise, one key opens all mapped memory and never expires.
  bool caches_keys = false;
  // It crashes if a peer goes in the middle of a message that rxm has cut into segments.
  bool unsafe_segments = false;

  // The flags with which the success of a write, or of a tagged send, proves that the data has
  // reached its buffer at no more cost than a record. With 0, the receiver confirms each chunk. A
  // provider that has them for writes also places a write with no help from the target's CPU.
  uint64_t write_proof = 0;
  uint64_t send_proof = 0;
  // A tagged send above its eager limit is a rendezvous, whose success proves only the match.
  bool long_sends_prove_nothing = false;
  // A write succeeds when the target's NIC has it, which may be before the target's memory does.
  bool acknowledges_before_placing = false;
  // Nothing holds back a peer's write, so its completion can overflow our queue.
  bool unguarded_queue = false;
  // It calls the GPU's driver for messages, and for the buffers of an endpoint with FI_HMEM, but
  // not for reads and writes.
  bool gpu_by_writes_only = false;
  // The target's completion of a write gives the write's length.
  bool write_lengths = false;
  // It puts off the doorbell for FI_MORE.
  bool shares_doorbells = false;
  // A trip takes so long that a small message for GPU memory had better not wait for its grant,
  // although the receiver's NIC then has to copy it there.
  bool copies_to_gpu = false;
  // A second endpoint gets a queue and a service level of its own, so frames that are sent from it
  // never wait behind chunks.
  bool frames_on_second_endpoint = false;
  Registering registering = Registering::beside_traffic;

  // Words that mark the names of its fabrics that have no RDMA, though they are not `over_ip`.
  std::string_view software_fabrics;
  // The usual reason why a domain will not open.
  std::string_view domain_hint;
  // From 2.5 a domain will not open if the monitor in FI_MR_CACHE_MONITOR cannot start.
  bool needs_cache_monitor = false;
  // The first libfabric in which it reads FI_MR_DMABUF. Before that it takes the description of a
  // dma-buf for an address and a length, and may report success.
  uint32_t dmabuf_from = FI_VERSION(1, 20);
  // The first libfabric in which its writes deliver their completion data.
  uint32_t write_data_from = 0;
  // From this libfabric it must be opened with FI_MR_VIRT_ADDR, which it does not ask for. It may
  // answer a registration with a cached one that begins earlier, and count offsets from there.
  uint32_t virtual_addresses_from = UINT32_MAX;
  // Before this libfabric it crashes after the removal of an address that a newer one has
  // displaced, by having the same NIC and queue pair.
  uint32_t removes_displaced_from = 0;
  // Before this libfabric it frees a half-received read twice if its endpoint closes.
  uint32_t closes_in_mid_read_from = 0;
  // Before this libfabric it may report a receive as cancelled while the NIC still reads into it.
  uint32_t cancels_safely_from = 0;
  // By default, to a device. Each shard takes an endpoint, and endpoints may be scarce.
  unsigned most_shards = 4;
  // Where it lacks FI_OPT_CUDA_API_PERMITTED, the switch that keeps CUDA calls off its data path.
  const char* no_cuda_calls_variable = nullptr;
  // It picks the card for an endpoint itself, or by this variable, whichever domain that is in.
  const char* card_variable = nullptr;
};

// An unknown provider gets the defaults. A row of the table gives its fields in the order above.
const Quirks& quirks_of(std::string_view provider);

}  // namespace weft
