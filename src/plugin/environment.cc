#include "plugin/environment.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <mutex>

#include "base/log.h"
#include "base/settings_values.h"
#include "host/environment.h"
#include "host/files.h"
#include "platform/nccl_values.h"
#include "platform/path_class.h"
#include "platform/protocols.h"
#include "plugin/communicator.h"

namespace weft {
namespace {

// The loader's lock may be held while this one is taken, so nothing is done under it but a copy.
constinit std::mutex tunings_mutex;
Tunings latest_tunings;

// Of all devices together, since NCCL chooses its protocols once for all.
struct Ordering {
  Protocols unsafe;
  bool default_has_ll128 = false;  // whether NCCL, left to itself, may use LL128 between hosts

  const char* safe_protocols() const { return unsafe.ll ? "Simple" : "^LL128"; }
};

Ordering ordering_of(std::span<const DevicePlan> devices) {
  Ordering all;
  // NCCL uses LL128 only with GPUDirect. RCCL picks it by size, whatever the path to the NIC.
  all.default_has_ll128 = is_rccl();
  for (const DevicePlan& device : devices) {
    const Nic& nic = device.rails.front();
    all.unsafe.ll128 |= !nic.gpu.ordered_128;
    all.unsafe.ll |= !nic.gpu.ordered_128 && !nic.quirks->whole_words;
    all.default_has_ll128 |= nic.gpu.direct;
  }
  return all;
}

void guard_protocols(const Ordering& ordering, const Nic& nic) {
  const Protocols unsafe = ordering.unsafe;
  const auto reason = [&](bool ll) {
    return format("provider {} does not promise the order of bytes that {} needs", nic.provider,
                  ll ? "LL" : "LL128");
  };
  // Send and receive take no notice of NCCL_PROTO.
  if (const std::string_view setting = source_of_ll_buffers(); unsafe.ll && !setting.empty()) {
    log::warn("{} can give wrong results without an error: {}. Unset it", setting, reason(true));
  }
  const Protocols used = protocols_in_use(variable("NCCL_PROTO"), ordering.default_has_ll128);
  const Protocols danger{.ll = used.ll && unsafe.ll, .ll128 = used.ll128 && unsafe.ll128};
  if (!danger.ll && !danger.ll128) return;
  const char* safe = ordering.safe_protocols();
  if (set_variable("NCCL_PROTO", safe, reason(danger.ll)) || variable("NCCL_PROTO") == safe) return;
  log::warn("NCCL_PROTO={} can give wrong results without an error: {}. Unset it, or set it to {}",
            variable("NCCL_PROTO"), reason(danger.ll), safe);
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
    if (set_variable("NCCL_TOPO_FILE", path, reason, given)) return;
  }
  if (file >= 0) close(file);
}

// NCCL has sized its buffers before the hosts can measure, so only a pinned class can do this.
void size_buffers(const PathClass& path) {
  if (const size_t size = buffer_to_fill(path); size > usual_nccl_buffer) {
    set_variable("NCCL_BUFFSIZE", format("{}", size), "a ring needs that to fill the pinned path");
  }
}

}  // namespace

void prepare_nccl(Inventory& inventory, const Settings& settings) {
  const Nic& nic = inventory.first_nic();
  // rxm reads this for each endpoint, so it is not too late.
  if (nic.quirks->unsafe_segments) {
    set_variable("FI_OFI_RXM_SAR_LIMIT", "0",
                 "rxm crashes if a peer goes in the middle of a segmented message");
  }
  set_nccl_defaults(inventory.defaults);
  if (!inventory.defaults.empty())
    log::info("Set by profile: {}", defaults_text(inventory.defaults));
  const Ordering ordering = ordering_of(inventory.devices);
  if (!another_network_is_named()) {
    guard_protocols(ordering, nic);
    // NCCL would take those kernels without comparing their cost, and all ranks must decide alike.
    set_variable("NCCL_SYM_GIN_KERNELS_ENABLE", "0",
                 "collectives on a window are faster as messages than as puts");
    if (settings.path_class && is_tunable(nic)) size_buffers(*settings.path_class);
    if (inventory.needs_nccl_xml()) describe_topology(inventory);
  }

  // A host whose NICs would allow LL128 counts as having it even without GPUDirect. NCCL then
  // leaves it out on all ranks, so such a host can join those that have GPUDirect.
  const std::string_view protocols = variable("NCCL_PROTO");
  const bool guarded = ordering.unsafe.ll128 && protocols == ordering.safe_protocols();
  std::string values =
      nccl_values({.default_has_ll128 = ordering.default_has_ll128 || !ordering.unsafe.ll128,
                   .protocols_chosen = !protocols.empty() && !guarded,
                   .latency = nic.latency,
                   .must_agree = settings.must_agree,
                   .path_class = settings.path_class,
                   .collnet_is_on = settings.collnet == Choice::on,
                   .tunings = tunings_digest(inventory.tunings)});
  for (DevicePlan& device : inventory.devices) device.nccl_values = values;
  std::erase(values, '~');
  std::ranges::replace(values, '\n', ' ');
  log::info("Ranks must agree on {}", trimmed(values));
  const std::scoped_lock lock(tunings_mutex);
  latest_tunings = another_network_is_named() ? Tunings() : inventory.tunings;
}

Tunings tunings_in_force() {
  const std::scoped_lock lock(tunings_mutex);
  return latest_tunings;
}

void prepare_one_sided(int version) {
  // Releases that take version 14 or later go on to try version 13 as well.
  static constinit int newest_version = 0;
  newest_version = std::max(newest_version, version);
  if (newest_version == 12 || newest_version == 13) {
    set_variable("NCCL_NET_MERGE_LEVEL", "LOC",
                 "NCCL 2.29.7 to 2.30.4 turn one-sided transfers off once they have fused NICs");
  }
  set_variable("NCCL_GIN_NCONNECTIONS", "1", "signals keep their order within one connection");
  // From 2.31 on, NCCL makes at least one connection for each of these threads.
  const long long threads = nccl_number("NCCL_GIN_PROXY_NTHREADS", 1);
  if (version >= 15 && threads > std::max(nccl_number("NCCL_GIN_NCONNECTIONS"), 1LL)) {
    throw Error(
        Status::invalid_usage,
        "One-sided transfers are off: under NCCL_GIN_PROXY_NTHREADS={0} a signal could pass "
        "the puts of other contexts, which gives DeepEP wrong data. Unset it, or set "
        "NCCL_GIN_NCONNECTIONS={0} too if the program needs order only within a context",
        threads);
  }
}

ProtocolGuard::ProtocolGuard(std::span<const DevicePlan> devices)
    : devices_(devices.begin(), devices.end()), checked_(variable("NCCL_PROTO")) {}

void ProtocolGuard::check_again() {
  if (devices_.empty() || variable("NCCL_PROTO") == checked_ || another_network_is_named()) return;
  guard_protocols(ordering_of(devices_), devices_.front().rails.front());
  checked_ = variable("NCCL_PROTO");
}

}  // namespace weft
