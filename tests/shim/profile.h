// What each hardware provider offers, demands and may do, as read in libfabric's prov/ tree.
#pragma once

#include <rdma/fabric.h>
#include <rdma/fi_errno.h>

#include <string_view>

namespace shim {

struct Profile {
  std::string_view name;
  const char* provider = nullptr;
  const char* fabric = nullptr;
  const char* nic_prefix = nullptr;
  const char* domain_suffix = "";
  uint32_t address_format = FI_FORMAT_UNSPEC;
  size_t address_size = 32;
  size_t gigabits = 100;

  uint64_t mode = 0;
  int mr_mode = 0;
  int mr_mode_if_offered = 0;
  int mr_mode_for_gpus = 0;
  size_t key_size = 8;
  uint64_t order = 0;

  int tag_bits = 64;  // 0 without tagged messages
  size_t cq_data_size = 4;
  size_t inject_size = 0;
  size_t iov_limit = 1;
  size_t largest_send = SIZE_MAX;
  size_t largest_transfer = SIZE_MAX;
  size_t transmit_depth = SIZE_MAX;
  size_t receive_depth = SIZE_MAX;
  // A send up to this size completes without a matching receive. A larger one waits for it.
  size_t eager_size = 0;
  const char* eager_variable = nullptr;  // overrides it
  // Above the eager size and a little more, the receiver reads the message. The send then succeeds
  // once the read has been served, whether or not the bytes arrive.
  bool receiver_reads = false;

  // The first libfabric in which it has each of these.
  uint32_t dmabuf_from = FI_VERSION(1, 20);
  uint32_t cuda_option_from = FI_VERSION(1, 18);
  uint32_t write_data_from = 0;
  uint32_t gpu_cache_from = UINT32_MAX;  // it then counts offsets from the start of a cached region
  uint32_t pci_address_from = 0;         // before that it claims one, and leaves it zero
  uint32_t safe_cancel_from = 0;         // before that it frees a receive whose read is in flight

  bool locks_registration = true;  // even under FI_THREAD_DOMAIN
  bool write_data = true;
  bool write_data_flag = true;  // fi_writemsg takes FI_REMOTE_CQ_DATA
  bool cancel = true;
  bool cq_data_only_if_asked = false;
  bool cq_can_overrun = false;
  // A queue has no calls until an endpoint is enabled, and goes on polling one that has closed.
  bool cq_needs_its_endpoints = false;
  bool traffic_labels_only = false;
  // Unless fi_control turns that off, a key is an offset into all registered memory, and lasts.
  bool caches_keys = false;
  // It asks CUDA about memory that is registered by address, which needs a current context.
  bool needs_gpu_context = false;
  // It makes CUDA calls for messages, and for the buffers of an endpoint that has FI_HMEM.
  bool cuda_calls_for_messages = false;
  // A write succeeds once the target's NIC has it, which may be before the target's memory does.
  bool places_late = false;
  // With several NICs, the first offer is a stand-in for "any of them".
  bool offers_autoselect = false;
  // The errors for work sent to a closed endpoint and under a stale key. With 0 it never completes.
  int unreachable = 0;
  int bad_key = 0;

  bool is_efa() const { return std::string_view(provider) == "efa"; }
};

// Ends the test if there is no such profile.
const Profile& profile_named(std::string_view name);

}  // namespace shim
