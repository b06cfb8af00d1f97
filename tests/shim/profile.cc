#include "profile.h"

#include "settings.h"

namespace shim {
namespace {

// The real provider runs on the software device. These two are for what that lacks: GPU memory.
// prov/efa/src: efa_prov_info.c, efa_user_info.c, efa_errno.h
constexpr Profile efa{
    .name = "efa",
    .provider = "efa",
    .fabric = "efa",
    .nic_prefix = "efa_",
    .domain_suffix = "-rdm",
    .address_format = FI_ADDR_EFA,
    .mr_mode = FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY,
    .mr_mode_if_offered = FI_MR_LOCAL,
    .mr_mode_for_gpus = FI_MR_HMEM,
    .key_size = 4,
    .order = FI_ORDER_SAS,
    .inject_size = 4096,
    .iov_limit = 4,
    .transmit_depth = 4096,
    .receive_depth = 8192,
    .eager_size = 65536,
    .unreachable = FI_ECONNABORTED,
    .bad_key = FI_EINVAL,
};

// Also efa_ep.c, efa_msg.c and efa_rma.c.
constexpr Profile efa_direct() {
  Profile profile = efa;
  profile.name = profile.fabric = "efa-direct";
  profile.mode = FI_CONTEXT2;
  profile.mr_mode |= FI_MR_LOCAL;
  profile.order = 0;
  profile.tag_bits = 0;
  profile.inject_size = 32;
  profile.iov_limit = 2;
  profile.largest_send = 8928;
  profile.largest_transfer = 1 << 30;
  profile.eager_size = 0;
  profile.cancel = false;
  profile.cq_can_overrun = true;
  profile.places_late = true;
  return profile;
}

// prov/cxi: include/cxip.h, src/cxip_info.c, cxip_dom.c, cxip_ep.c, cxip_iomm.c, cxip_mr.c,
// cxip_msg.c, cxip_msg_hpc.c
constexpr Profile cxi{
    .name = "cxi",
    .provider = "cxi",
    .fabric = "cxi",
    .nic_prefix = "cxi",
    .address_format = FI_ADDR_CXI,
    .address_size = 8,
    .gigabits = 200,
    .mr_mode = FI_MR_ENDPOINT | FI_MR_ALLOCATED,
    .mr_mode_if_offered = FI_MR_PROV_KEY,
    .key_size = 4,
    .order = FI_ORDER_SAS,
    .tag_bits = 48,
    .cq_data_size = 8,
    .inject_size = 192,
    .largest_send = UINT32_MAX,
    .largest_transfer = UINT32_MAX,
    .transmit_depth = 1024,
    .receive_depth = 1024,
    .eager_size = 16384,
    .eager_variable = "FI_CXI_RDZV_THRESHOLD",
    .receiver_reads = true,
    .dmabuf_from = FI_VERSION(2, 5),
    .cuda_option_from = FI_VERSION(2, 0),
    .safe_cancel_from = FI_VERSION(2, 6),
    .locks_registration = false,
    .write_data = false,
    .write_data_flag = false,
    .traffic_labels_only = true,
    .caches_keys = true,
    .needs_gpu_context = true,
    .unreachable = FI_EHOSTUNREACH,
    .bad_key = FI_EIO,
};

// With FI_CXI_ENABLE_WRITEDATA.
constexpr Profile cxi_writedata() {
  Profile profile = cxi;
  profile.name = "cxi-writedata";
  profile.write_data = true;
  profile.caches_keys = false;
  return profile;
}

// prov/opx/src: fi_opx_init.c, fi_opx_domain.c, fi_opx_ep.c, fi_opx_mr.c.
// FI_CONTEXT2 is from older versions.
constexpr Profile opx{
    .name = "opx",
    .provider = "opx",
    .fabric = "OPX",
    .nic_prefix = "hfi1_",
    .address_format = FI_ADDR_OPX,
    .address_size = 40,
    .mode = FI_CONTEXT2 | FI_ASYNC_IOV,
    .mr_mode_for_gpus = FI_MR_HMEM,
    .inject_size = 16,
    .eager_size = 16384,
    .dmabuf_from = FI_VERSION(2, 6),
    .write_data_from = FI_VERSION(2, 1),
    .gpu_cache_from = FI_VERSION(2, 1),
    .pci_address_from = FI_VERSION(2, 6),
    .locks_registration = false,
    .cq_needs_its_endpoints = true,
};

// prov/psm3/src: psmx3_attr.c, psmx3_domain.c, psmx3_rma.c
constexpr Profile psm3{
    .name = "psm3",
    .provider = "psm3",
    .fabric = "psm3",
    .nic_prefix = "irdma",
    .address_format = FI_ADDR_PSMX3,
    .mode = FI_CONTEXT,
    .order = FI_ORDER_SAS,
    .tag_bits = 60,
    .inject_size = 64,
    .largest_send = 0xfffff000,
    .largest_transfer = 0xfffff000,
    .eager_size = 64000,
    .dmabuf_from = UINT32_MAX,
    .locks_registration = false,
    .cq_data_only_if_asked = true,
    .offers_autoselect = true,
    .bad_key = FI_EINVAL,
};

// Soft-RoCE runs the real provider. This is for what that lacks: GPU memory.
// prov/rxm/src: rxm_ep.c, rxm_msg.c, rxm_rma.c; prov/verbs/src: verbs_info.c, verbs_rma.c
constexpr Profile verbs{
    .name = "verbs",
    .provider = "verbs;ofi_rxm",
    .fabric = "IB-0xfe80000000000000",
    .nic_prefix = "mlx5_",
    .address_format = FI_SOCKADDR_IN,
    .address_size = 16,
    .mr_mode = FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY,
    .mr_mode_for_gpus = FI_MR_HMEM,
    .key_size = 4,
    .order = FI_ORDER_SAS,
    .inject_size = 16384,
    .iov_limit = 4,
    .largest_send = 1 << 30,
    .largest_transfer = 1 << 30,
    .transmit_depth = 2048,
    .receive_depth = 2048,
    .eager_size = 16384,
    .cuda_option_from = 0,
    .cuda_calls_for_messages = true,
    .places_late = true,
    .unreachable = FI_EIO,
    .bad_key = FI_EIO,
};

constexpr Profile profiles[] = {efa, efa_direct(), cxi, cxi_writedata(), opx, psm3, verbs};

}  // namespace

const Profile& profile_named(std::string_view name) {
  for (const Profile& profile : profiles) {
    if (profile.name == name) return profile;
  }
  abort_with(weft::format("SHIM_PROFILE: there is no profile named '{}'", name));
}

}  // namespace shim
