#include "fabric/gpudirect.h"

#include <rdma/fi_errno.h>

#include <algorithm>

#include "base/random.h"
#include "base/status.h"
#include "fabric/compat.h"
#include "fabric/domain.h"
#include "host/cards.h"
#include "host/files.h"

namespace weft {
namespace {

constexpr size_t trial_size = 2 << 20;  // one of the GPU's large pages

Finding pass(std::string detail) { return {Finding::Outcome::passed, std::move(detail)}; }

Finding fail(std::string detail, std::string remedy) {
  return {Finding::Outcome::failed, std::move(detail), std::move(remedy)};
}

// Options are set before an endpoint is enabled, so this one never is.
int try_option(const Nic& nic, int option, bool value) {
  const Domain domain(nic, 2048);
  const OwnedInfo info = copy_info(nic.info.get());
  fid_ep* opened = nullptr;
  check(fi_endpoint(domain.get(), info.get(), &opened, nullptr), "fi_endpoint", nic.name);
  const Owned<fid_ep> endpoint(opened);
  return fi_setopt(&endpoint->fid, FI_OPT_ENDPOINT, option, &value, sizeof value);
}

// The kernel module that maps GPU memory for NICs, or "".
std::string peer_memory_module() {
  for (const char* name : {"nvidia_peermem", "nv_peer_mem", "efa_nv_peermem"}) {
    if (!resolve_path(format("/sys/module/{}", name)).empty()) return name;
  }
  const std::vector<std::string> clients = list_directory("/sys/kernel/mm/memory_peers");
  return clients.empty() ? "" : clients.front();
}

}  // namespace

// One NIC's way through the steps. Each may rely on those before it.
class GpuDirectCheck::Chain {
 public:
  Chain(GpuDirectCheck& check, Nic nic) : check_(check), nic_(std::move(nic)) {}

  GpuDirectReport run() {
    constexpr std::pair<std::string_view, Finding (Chain::*)()> steps[] = {
        {"setting", &Chain::setting},
        {"driver", &Chain::driver},
        {"gpu", &Chain::gpu_support},
        {"provider", &Chain::provider},
        {"no-cuda-calls", &Chain::no_cuda_calls},
        {"kernel", &Chain::kernel},
        {"registration", &Chain::registration}};
    GpuDirectReport report;
    for (const auto& [name, step] : steps) {
      Finding finding = report.failure() == nullptr ? take(step) : Finding();
      finding.step = name;
      report.findings.push_back(std::move(finding));
    }
    if (report.failure() == nullptr) report.abilities = nic_.gpu;
    return report;
  }

 private:
  Finding take(Finding (Chain::*step)()) {
    try {
      return (this->*step)();
    } catch (const Error& error) {
      return fail(error.what(), "run with FI_LOG_LEVEL=warn to hear the provider's reason");
    }
  }

  Finding setting() {
    if (check_.settings_.gdr) return pass("WEFT_GDR is on");
    return fail("WEFT_GDR is off", "unset WEFT_GDR");
  }

  Finding driver() {
    try {
      return pass((gpu_driver() != nullptr ? *gpu_driver() : GpuDriver::load()).version());
    } catch (const Error& error) {
      return fail(error.what(),
                  "install the GPU driver; give a container its GPUs, as with --gpus or --nv; "
                  "check CUDA_VISIBLE_DEVICES or ROCR_VISIBLE_DEVICES");
    }
  }

  Finding gpu_support() {
    if (!check_.gpu_) {
      return fail("the driver shows no GPU", "check CUDA_VISIBLE_DEVICES or ROCR_VISIBLE_DEVICES");
    }
    if (!gpu().rdma) {
      return fail(format("{} does not support GPUDirect RDMA", gpu().name),
                  "use a data-centre GPU; in a virtual machine, pass the whole GPU through");
    }
    nic_.gpu.interface = nvidia() ? FI_HMEM_CUDA : FI_HMEM_ROCR;
    nic_.gpu.force_flush = check_.settings_.flush && !gpu().orders_writes;
    return pass(gpu().name);
  }

  Finding provider() {
    if ((nic_.info->caps & FI_HMEM) != 0) return pass(format("{} offers FI_HMEM", nic_.provider));
    return fail(format("{} does not offer FI_HMEM", nic_.provider),
                !nic_.rdma ? "use an RDMA NIC and its provider; here the CPU moves every byte"
                           : format("use a libfabric that was configured {}",
                                    nvidia() ? "--with-cuda" : "--with-rocr"));
  }

  // A CUDA call on NCCL's proxy thread can wait for the very kernel that is waiting for the proxy.
  Finding no_cuda_calls() {
    nic_.gpu.direct = true;
    if (!nvidia()) return pass("only NVIDIA GPUs need this");
    if (compat::api_version() < FI_VERSION(1, 18)) {
      return fail("this libfabric cannot be told to make no CUDA calls",
                  "use libfabric 1.18 or later");
    }
    const int result = try_option(nic_, compat::opt_cuda_api_permitted, false);
    if (result == 0) return pass(format("{} agrees to make none", nic_.provider));
    return fail(format("{} would copy GPU memory with CUDA calls (FI_OPT_CUDA_API_PERMITTED: {})",
                       nic_.provider, fi_strerror(-result)),
                "for cxi, install GDRCopy and load gdrdrv; for efa, load efa_nv_peermem or use "
                "NVIDIA's open kernel driver; for verbs, use NCCL's own transport (NCCL_NET=IB)");
  }

  Finding kernel() {
    std::string ways = peer_memory_module();
    if (dmabuf_obstacle().empty()) ways += ways.empty() ? "dma-buf" : " and dma-buf";
    if (!ways.empty()) return pass(ways);
    // Some NIC drivers need no such module, and there is no list of them but experience.
    const std::string refusal = try_registration(false);
    if (refusal.empty()) return pass("the NIC's own driver maps GPU memory");
    return fail(format("no peer-memory module is loaded, and there is no dma-buf because {} ({})",
                       dmabuf_obstacle(), refusal),
                nvidia()
                    ? "modprobe nvidia_peermem (for EFA, efa_nv_peermem); or get dma-buf, with "
                      "NVIDIA's open kernel driver, Linux 5.12 and libfabric 1.20"
                    : "install AMD's amdgpu-dkms, which has peer memory; or get dma-buf, with "
                      "Linux 5.12 and libfabric 1.20");
  }

  Finding registration() {
    const std::string by_address = try_registration(false);
    const std::string by_dmabuf =
        dmabuf_obstacle().empty() ? try_registration(true) : dmabuf_obstacle();
    nic_.gpu.by_address = by_address.empty();
    nic_.gpu.dmabuf = by_dmabuf.empty();
    if (nic_.gpu.by_address) return pass(nic_.gpu.dmabuf ? "by address and dma-buf" : "by address");
    if (nic_.gpu.dmabuf) return pass("by dma-buf");
    return fail(format("by address: {}; by dma-buf: {}", by_address, by_dmabuf),
                "see that the GPU has free memory and BAR1 space, and that the peer-memory module "
                "was built for this driver; dmesg and FI_LOG_LEVEL=warn say more");
  }

  // Empty if there is none.
  std::string dmabuf_obstacle() const {
    if (!check_.settings_.dmabuf) return "WEFT_DMABUF is off";
    if (!gpu().dmabuf) return "the GPU driver cannot export one";
    if (!kernel_is_at_least(5, 12)) return "Linux is older than 5.12";
    if (!compat::has_dmabuf()) return "libfabric is older than 1.20";
    return {};
  }

  // Returns what went wrong, if anything.
  std::string try_registration(bool as_dmabuf) {
    try {
      GpuBuffer& buffer = check_.buffer();
      const GpuBuffer::Dmabuf dmabuf = as_dmabuf ? buffer.dmabuf() : GpuBuffer::Dmabuf();
      const Memory memory{static_cast<std::byte*>(buffer.data()), buffer.size(), gpu().ordinal,
                          dmabuf.descriptor, dmabuf.offset};
      const GpuContext::Scope scope(*check_.context_);
      Domain domain(nic_, 2048);
      const Endpoint endpoint(domain);
      const Registration region(domain, &endpoint, memory,
                                local_access | FI_REMOTE_WRITE | FI_REMOTE_READ, random_token());
      return {};
    } catch (const Error& error) {
      return error.what();
    }
  }

  const Gpu& gpu() const { return *check_.gpu_; }
  static bool nvidia() { return gpu_driver()->vendor() == GpuVendor::nvidia; }

  GpuDirectCheck& check_;
  Nic nic_;  // its GpuAbilities are hopes until the last step has passed
};

std::string Finding::text() const {
  return format("step '{}' failed: {}. Remedy: {}", step, detail, remedy);
}

const Finding* GpuDirectReport::failure() const {
  const auto found = std::ranges::find(findings, Finding::Outcome::failed, &Finding::outcome);
  return found == findings.end() ? nullptr : &*found;
}

GpuDirectCheck::GpuDirectCheck(const Settings& settings, std::optional<Gpu> gpu)
    : settings_(settings), gpu_(std::move(gpu)) {}

GpuDirectReport GpuDirectCheck::run(const Nic& nic) { return Chain(*this, nic).run(); }

GpuBuffer& GpuDirectCheck::buffer() {
  if (!context_) context_.emplace(*gpu_driver(), gpu_->ordinal);
  if (!buffer_) buffer_.emplace(*context_, trial_size);
  return *buffer_;
}

bool orders_128_bytes(const Nic& nic) {
  return !nic.quirks->over_ip && compat::api_version() >= FI_VERSION(1, 18) &&
         try_option(nic, compat::opt_efa_write_in_order_128, true) == 0;
}

}  // namespace weft
