#include "fabric/variables.h"

#include <rdma/fabric.h>

#include <algorithm>

#include "base/settings_values.h"
#include "fabric/cache_monitor.h"
#include "host/environment.h"
#include "host/files.h"
#include "host/gpu.h"

namespace weft {
namespace {

bool has_card(const std::vector<Card>& cards, std::string_view provider) {
  return std::ranges::count(cards, provider, &Card::provider) != 0;
}

void make_fork_safe(bool efa, bool verbs, bool cxi) {
  constexpr std::string_view reason = "so that a fork cannot move registered pages";
  const bool chosen = !variable("RDMAV_FORK_SAFE").empty() || !variable("IBV_FORK_SAFE").empty();
  // efa ignores the variable where it has no need of it, and aborts if huge pages are asked for
  // too.
  const bool huge_pages = parse_switch(variable("FI_EFA_USE_HUGE_PAGE")).value_or(false);
  if (efa && !chosen && !huge_pages) set_variable("FI_EFA_FORK_SAFE", "1", reason);
  if (kernel_is_at_least(5, 13)) return;  // it copies pinned pages for the child
  if (verbs && !efa && !chosen) set_variable("RDMAV_FORK_SAFE", "1", reason);
  if (cxi) set_variable("CXI_FORK_SAFE", "1", reason);
}

// cxi copies a message of up to 192 bytes into its command. That takes a call of the GPU's driver
// under CXI_FORK_SAFE, and before 2.0, which has no option to forbid such calls.
void keep_cxi_from_gpu_driver() {
  if (gpu_driver() == nullptr) return;
  const bool lacks_option =
      gpu_driver()->vendor() == GpuVendor::nvidia && fi_version() < FI_VERSION(2, 0);
  if (lacks_option || !variable("CXI_FORK_SAFE").empty() || !variable("CXI_FORK_SAFE_HP").empty()) {
    constexpr std::string_view reason = "cxi would call the GPU's driver for each small message";
    set_variable("FI_CXI_DISABLE_NON_INJECT_MSG_IDC", "1", reason);
    if (fi_version() >= FI_VERSION(2, 3)) {
      set_variable("FI_CXI_DISABLE_NON_INJECT_RMA_IDC", "1", reason);
    }
  }
  // It also copies what arrives once it has begun to match in software.
  if (lacks_option) {
    set_variable("FI_CXI_SAFE_DEVMEM_COPY_THRESHOLD", "16777216",
                 "so that cxi copies with GDRCopy, where it can, and not with CUDA");
  }
}

void prepare_tcp() {
  constexpr std::string_view reason = "so that a send is done only when the kernel has it";
  set_variable(tcp_staging_variables[0], "0", reason);
  if (fi_version() < FI_VERSION(1, 18)) set_variable(tcp_staging_variables[1], "0", reason);
  // Each domain's first operation would otherwise clear 16 MiB, which stops its lane for 6 ms.
  if (fi_version() >= FI_VERSION(1, 19)) {
    set_variable("FI_TCP_MAX_RX_SIZE", "128", "Weft has no use for tcp's buffers");
  }
}

}  // namespace

bool fi_provider_allows(std::string_view provider) {
  std::string_view list = variable("FI_PROVIDER");
  if (list.empty()) return true;
  const bool excludes = list.starts_with('^');
  if (excludes) list.remove_prefix(1);
  return (std::ranges::count(fields(lower_case(list), ",;"), provider) != 0) != excludes;
}

std::string provider_family(std::string_view provider) {
  const std::string core = lower_case(provider.substr(0, provider.find_first_of(";-")));
  return core == "net" ? "tcp" : core;
}

std::string likely_provider(const std::vector<Card>& cards) {
  for (const char* provider : {"efa", "cxi", "opx", "verbs"}) {
    if (has_card(cards, provider) && fi_provider_allows(provider)) return provider;
  }
  const std::vector<std::string> named = fields(variable("FI_PROVIDER"), ",");
  return named.empty() || named.front().starts_with('^') ? "tcp" : provider_family(named.front());
}

void prepare_libfabric(const std::vector<Card>& cards, Defaults& defaults) {
  set_libfabric_defaults(defaults);
  make_fork_safe(has_card(cards, "efa"), has_card(cards, "verbs"), has_card(cards, "cxi"));
  if (fi_provider_allows("tcp") || fi_provider_allows("net")) prepare_tcp();
  if (likely_provider(cards) == "cxi") {
    choose_cache_monitor();
    keep_cxi_from_gpu_driver();
  }
}

}  // namespace weft
