#include "fabric/gpudirect.h"

#include <rdma/fi_errno.h>

#include <algorithm>

#include "base/log.h"
#include "base/random.h"
#include "base/settings_values.h"
#include "base/status.h"
#include "fabric/compat.h"
#include "host/cards.h"
#include "host/environment.h"
#include "host/files.h"
#include "host/gdrcopy.h"

namespace weft {
namespace {

constexpr size_t trial_size = 2 << 20;  // one of the GPU's large pages

Finding pass(std::string detail) { return {Finding::Outcome::passed, std::move(detail)}; }

Finding fail(std::string detail, std::string remedy) {
  return {Finding::Outcome::failed, std::move(detail), std::move(remedy)};
}

// The kernel module that maps GPU memory for NICs, or "".
std::string peer_memory_module() {
  for (const char* name : {"nvidia_peermem", "nv_peer_mem", "efa_nv_peermem"}) {
    if (!resolve_path(format("/sys/module/{}", name)).empty()) return name;
  }
  const std::vector<std::string> clients = list_directory("/sys/kernel/mm/memory_peers");
  return clients.empty() ? "" : clients.front();
}

// Unlike any that an earlier attempt has left in the buffer.
std::string fresh_bytes() {
  const std::string word = format("{:x} ", random_token());
  std::string bytes;
  while (bytes.size() < Trial::Loopback::size) bytes += word;
  return bytes.substr(0, Trial::Loopback::size);
}

// What the GPU has where a Loopback writes.
std::string last_bytes(const GpuContext& context, const Memory& memory) {
  std::string bytes(Trial::Loopback::size, 0);
  GpuStream stream(context);
  stream.copy_to_host(bytes.data(), memory.data + memory.size - bytes.size(), bytes.size());
  stream.synchronize();
  return bytes;
}

}  // namespace

// One NIC's way through the steps. Each may rely on those before it.
class GpuDirectCheck::Chain {
 public:
  Chain(GpuDirectCheck& check, Trial& trial) : check_(check), trial_(trial), nic_(trial.nic()) {
    nic_.gpu = {};
  }

  GpuDirectReport run() {
    constexpr std::pair<std::string_view, Finding (Chain::*)()> steps[] = {
        {"setting", &Chain::setting},
        {"driver", &Chain::driver},
        {"gpu", &Chain::gpu_support},
        {"provider", &Chain::provider},
        {"no-cuda-calls", &Chain::no_cuda_calls},
        {"kernel", &Chain::kernel},
        {"registration", &Chain::registration},
        {"transfer", &Chain::transfer}};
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
  using Move = void (Trial::Loopback::*)(std::string_view);

  // What became of one way to register GPU memory. Both are empty if it works.
  struct Attempt {
    std::string refusal;  // of the registration
    std::string loss;     // of the bytes
  };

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
    if (nic_.quirks->gpu_by_writes_only) {
      if (uses_write(nic_, check_.settings_)) {
        return pass(format("{} makes none for reads and writes", nic_.provider));
      }
      return fail(format("{} copies tagged messages with CUDA calls", nic_.provider),
                  "unset WEFT_CARRIER and OFI_NCCL_PROTOCOL");
    }
    // It accepts the option, yet calls cudaMemcpy for some sends even with GDRCopy.
    if (nic_.provider == "opx") {
      return fail("opx copies some messages from the GPU with CUDA calls, which can hang NCCL",
                  "none is known; WEFT_GDR=off silences this warning");
    }
    if (compat::api_version() < FI_VERSION(1, 18)) {
      return fail("this libfabric cannot be told to make no CUDA calls",
                  "use libfabric 1.18 or later");
    }
    const int result = trial_.try_option(compat::opt_cuda_api_permitted, false);
    if (result == 0) return pass(format("{} agrees to make none", nic_.provider));
    if (const char* name = nic_.quirks->no_cuda_calls_variable; name && result == -FI_ENOPROTOOPT) {
      return no_cuda_calls_without_option(name);
    }
    return fail(format("{} would copy GPU memory with CUDA calls (FI_OPT_CUDA_API_PERMITTED: {})",
                       nic_.provider, fi_strerror(-result)),
                "for cxi, install GDRCopy and load gdrdrv; for efa, load efa_nv_peermem or use "
                "NVIDIA's open kernel driver");
  }

  // cxi before 2.0 copies what it sends inline, and what arrives once it matches in software.
  Finding no_cuda_calls_without_option(const char* name) const {
    if (parse_switch(variable(name)) != true) {
      return fail(format("this {} copies small messages with CUDA calls", nic_.provider),
                  format("set {}=1, or use libfabric 2.0 or later", name));
    }
    const std::string_view matching = variable("FI_CXI_RX_MATCH_MODE");
    if (!matching.empty() && matching != "hardware" && !GdrCopy::open()) {
      return fail(
          format("this {} copies with CUDA calls once it matches in software", nic_.provider),
          "install GDRCopy and load gdrdrv, or set FI_CXI_RX_MATCH_MODE=hardware");
    }
    return pass(format("{} is set", name));
  }

  Finding kernel() {
    std::string ways = peer_memory_module();
    if (dmabuf_obstacle().empty()) ways += ways.empty() ? "dma-buf" : " and dma-buf";
    if (!ways.empty()) return pass(ways);
    // Some NIC drivers need no such module, and there is no list of them but experience.
    const std::string& refusal = by_address().refusal;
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
    return ways_without(&Attempt::refusal,
                        "see that the GPU has free memory and BAR1 space, that libfabric was built "
                        "for this kind of GPU, and the peer-memory module for this driver; dmesg "
                        "and FI_LOG_LEVEL=warn say more");
  }

  Finding transfer() {
    Finding finding =
        ways_without(&Attempt::loss,
                     "see that neither ACS nor the IOMMU blocks the PCI path between the NIC "
                     "and the GPU; dmesg and FI_LOG_LEVEL=warn say more");
    const bool wanted = nic_.quirks->copies_to_gpu && check_.settings_.eager_max != 0;
    nic_.gpu.copies = wanted && finding.outcome == Finding::Outcome::passed && can_copy();
    return finding;
  }

  // GPUDirect does not depend on this.
  bool can_copy() {
    const Attempt copy = attempt(!nic_.gpu.by_address, &Trial::Loopback::copy);
    if (copy.refusal.empty() && copy.loss.empty()) return true;
    log::info("Small messages wait for their receives, since {} cannot copy them into the GPU: {}",
              nic_.name, copy.refusal + copy.loss);
    return false;
  }

  // Passes if a way of registering is free of this `fault`, and keeps only such ways.
  Finding ways_without(std::string Attempt::*fault, const char* remedy) {
    const auto cause = [&](const Attempt& it) {
      return it.refusal.empty() ? it.*fault : it.refusal;
    };
    const std::string address = cause(by_address());
    const std::string dmabuf = cause(by_dmabuf());
    nic_.gpu.by_address = address.empty();
    nic_.gpu.dmabuf = dmabuf.empty();
    if (nic_.gpu.by_address) return pass(nic_.gpu.dmabuf ? "by address and dma-buf" : "by address");
    if (nic_.gpu.dmabuf) return pass("by dma-buf");
    return fail(format("by address: {}; by dma-buf: {}", address, dmabuf), remedy);
  }

  // Empty if there is none.
  std::string dmabuf_obstacle() const {
    if (!check_.settings_.dmabuf) return "WEFT_DMABUF is off";
    if (!gpu().dmabuf) return "the GPU driver cannot export one";
    if (!kernel_is_at_least(5, 12)) return "Linux is older than 5.12";
    if (fi_version() < FI_VERSION(1, 20)) return "libfabric is older than 1.20";
    if (fi_version() < nic_.quirks->dmabuf_from) {
      return format("the {} provider of this libfabric misreads FI_MR_DMABUF", nic_.provider);
    }
    return {};
  }

  const Attempt& by_address() {
    if (!by_address_) by_address_ = attempt(false, carrier());
    return *by_address_;
  }

  const Attempt& by_dmabuf() {
    if (!by_dmabuf_)
      by_dmabuf_ =
          dmabuf_obstacle().empty() ? attempt(true, carrier()) : Attempt{dmabuf_obstacle()};
    return *by_dmabuf_;
  }

  Move carrier() const {
    return uses_write(nic_, check_.settings_) ? &Trial::Loopback::write
                                              : &Trial::Loopback::send_tagged;
  }

  Attempt attempt(bool as_dmabuf, Move move) {
    bool registered = false;
    try {
      GpuBuffer& buffer = check_.buffer();
      const GpuBuffer::Dmabuf dmabuf = as_dmabuf ? buffer.dmabuf() : GpuBuffer::Dmabuf();
      const Memory memory{static_cast<std::byte*>(buffer.data()), buffer.size(), gpu().ordinal,
                          dmabuf.descriptor, dmabuf.offset};
      const GpuContext::Scope scope(*check_.context_);
      const std::string bytes = fresh_bytes();
      {
        Trial::Loopback loopback(trial_, memory);
        registered = true;
        (loopback.*move)(bytes);
        if (check_.settings_.flush && loopback.read() != bytes) {
          return {.loss = "the NIC read back other bytes than it wrote"};
        }
      }
      if (last_bytes(*check_.context_, memory) != bytes) {
        return {.loss = "the GPU does not see the bytes that the NIC wrote"};
      }
      return {};
    } catch (const Error& error) {
      return registered ? Attempt{.loss = error.what()} : Attempt{.refusal = error.what()};
    }
  }

  const Gpu& gpu() const { return *check_.gpu_; }
  static bool nvidia() { return gpu_driver()->vendor() == GpuVendor::nvidia; }

  GpuDirectCheck& check_;
  Trial& trial_;
  Nic& nic_;  // its GpuAbilities are hopes until the last step has passed
  std::optional<Attempt> by_address_;
  std::optional<Attempt> by_dmabuf_;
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

GpuDirectReport GpuDirectCheck::run(Trial& trial) { return Chain(*this, trial).run(); }

GpuBuffer& GpuDirectCheck::buffer() {
  if (!context_) context_.emplace(*gpu_driver(), gpu_->ordinal);
  if (!buffer_) buffer_.emplace(*context_, trial_size);
  return *buffer_;
}

}  // namespace weft
