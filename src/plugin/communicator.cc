#include "plugin/communicator.h"

#include <dlfcn.h>

#include "host/environment.h"
#include "host/gpu.h"

namespace weft {

bool collnet_is_enabled() { return nccl_number("NCCL_COLLNET_ENABLE") == 1; }

bool nccl_takes_our_tuner() {
  if (tuner_was_withheld || !variable("NCCL_TUNER_PLUGIN").empty()) return false;
  void* const nccls_default = dlopen("libnccl-tuner.so", RTLD_LAZY);
  if (nccls_default != nullptr) dlclose(nccls_default);
  return nccls_default == nullptr;
}

bool is_tunable(const Nic& nic) {
  const bool on_rccl = gpu_driver() != nullptr && gpu_driver()->vendor() == GpuVendor::amd;
  return nic.interface && !nic.rdma && !nic.gpu.direct && !on_rccl;
}

// All devices have the same provider.
bool is_tunable(Engine& engine) {
  return engine.device_count() > 0 && is_tunable(engine.listing(0).plan.rails.front());
}

}  // namespace weft
