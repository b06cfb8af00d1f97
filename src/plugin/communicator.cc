#include "plugin/communicator.h"

#include "host/environment.h"
#include "host/gpu.h"
#include "plugin/nccl_library.h"

namespace weft {

bool collnet_is_enabled() { return nccl_number("NCCL_COLLNET_ENABLE") == 1; }

bool nccl_takes_our_tuner() {
  return !tuner_was_withheld && variable("NCCL_TUNER_PLUGIN").empty() &&
         !has_default_plugin("libnccl-tuner.so");
}

bool is_tunable(const Nic& nic) { return nic.interface && !nic.gpu.direct && !is_rccl(); }

// All devices have the same provider.
bool is_tunable(Engine& engine) {
  return engine.device_count() > 0 && is_tunable(engine.listing(0).plan.rails.front());
}

}  // namespace weft
