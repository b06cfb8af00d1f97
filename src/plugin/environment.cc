#include "plugin/environment.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "base/log.h"
#include "base/settings_values.h"
#include "host/environment.h"
#include "host/files.h"
#include "plugin/protocols.h"

namespace weft {
namespace {

bool set(const char* name, std::string_view value, std::string_view reason,
         std::string_view replacing = "") {
  if (!exchange_variable(name, replacing, value)) return false;
  log::info("Setting {} environment variable to {}: {}", name, value, reason);
  return true;
}

void make_fork_safe(bool efa, bool verbs, bool cxi) {
  constexpr std::string_view reason = "so that a fork cannot move registered pages";
  const bool chosen = !variable("RDMAV_FORK_SAFE").empty() || !variable("IBV_FORK_SAFE").empty();
  // efa ignores the variable where it has no need of it, and aborts if huge pages are asked for
  // too.
  const bool huge_pages = parse_switch(variable("FI_EFA_USE_HUGE_PAGE")).value_or(false);
  if (efa && !chosen && !huge_pages) set("FI_EFA_FORK_SAFE", "1", reason);
  if (kernel_is_at_least(5, 13)) return;  // it copies pinned pages for the child
  if (verbs && !efa && !chosen) set("RDMAV_FORK_SAFE", "1", reason);
  if (cxi) set("CXI_FORK_SAFE", "1", reason);
}

bool has_userfaultfd() {
  constexpr int user_mode_only = 1;  // needs no privilege, from Linux 5.11
  for (const int flags : {user_mode_only, 0}) {
    const long descriptor = syscall(SYS_userfaultfd, O_CLOEXEC | flags);
    if (descriptor >= 0) return close(static_cast<int>(descriptor)) == 0;
  }
  return false;
}

void guard_protocols(const Inventory& inventory) {
  Protocols unsafe;
  bool gpudirect = false;
  for (const DevicePlan& device : inventory.devices) {
    const Nic& nic = device.rails.front();
    unsafe.ll128 |= !nic.gpu.ordered_128;
    unsafe.ll |= !nic.gpu.ordered_128 && !nic.quirks->over_ip && !nic.quirks->whole_words;
    gpudirect |= nic.gpu.direct;
  }
  const Protocols used = protocols_in_use(variable("NCCL_PROTO"), gpudirect);
  const Protocols danger{.ll = used.ll && unsafe.ll, .ll128 = used.ll128 && unsafe.ll128};
  if (!danger.ll && !danger.ll128) return;
  const std::string reason = format("provider {} does not promise the order of bytes that {} needs",
                                    inventory.first_nic().provider, danger.ll ? "LL" : "LL128");
  const char* safe = unsafe.ll ? "Simple" : "^LL128";
  if (set("NCCL_PROTO", safe, reason) || variable("NCCL_PROTO") == safe) return;
  log::warn("NCCL_PROTO={} can give wrong results without an error: {}. Unset it, or set it to {}",
            variable("NCCL_PROTO"), reason, safe);
}

// The file lives as long as the process and leaves nothing behind. Its path has our pid and not
// "self", so that a child that inherits the variable does not read some descriptor of its own.
void describe_topology(const Inventory& inventory) {
  const std::string given(variable("NCCL_TOPO_FILE"));
  const bool parent_has_gone = given.starts_with("/proc/") && access(given.c_str(), F_OK) != 0;
  if (!given.empty() && !parent_has_gone) return;
  if (access("/var/run/nvidia-topologyd/virtualTopology.xml", R_OK) == 0) return;  // NCCL's default

  const std::string xml = inventory.nccl_xml();
  const int file = memfd_create("weft-topology.xml", MFD_CLOEXEC);
  if (file < 0 || write(file, xml.data(), xml.size()) != std::ssize(xml)) {
    log::warn("NCCL gets no topology: {}. Write one with weft topo --xml, and set NCCL_TOPO_FILE",
              errno_text(errno));
  } else {
    const std::string& profile = inventory.topology.profile;
    const std::string reason = profile.empty() ? "devices have several NICs" : "from " + profile;
    const std::string path = format("{}/fd/{}", resolve_path("/proc/self"), file);
    if (set("NCCL_TOPO_FILE", path, reason, given)) return;
  }
  if (file >= 0) close(file);
}

}  // namespace

void prepare_libfabric(const std::vector<Card>& cards) {
  const auto has = [&](std::string_view provider) {
    return std::ranges::count(cards, provider, &Card::provider) != 0;
  };
  make_fork_safe(has("efa"), has("verbs"), has("cxi"));
  if (has("cxi")) {
    set("FI_MR_CACHE_MONITOR", has_userfaultfd() ? "userfaultfd" : "disabled",
        "the memhooks monitor can deadlock with a GPU driver");
  }
}

void prepare_nccl(const Inventory& inventory) {
  // rxm reads this for each endpoint, so it is not too late.
  if (inventory.first_nic().quirks->unsafe_segments) {
    set("FI_OFI_RXM_SAR_LIMIT", "0",
        "rxm crashes if a peer goes in the middle of a segmented message");
  }
  guard_protocols(inventory);
  if (inventory.needs_nccl_xml()) describe_topology(inventory);
}

}  // namespace weft
