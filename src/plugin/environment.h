// NCCL's variables, which it reads after the plugin's init. One is set only where the user left it
// unset or empty, and with a log line.
#pragma once

#include <span>

#include "fabric/inventory.h"

namespace weft {

// Sets the profiles' defaults, NCCL_PROTO and NCCL_TOPO_FILE, and gives each device the values that
// are then in force.
void prepare_nccl(Inventory& inventory, const Settings& settings);

// Those of the latest `prepare_nccl`, which ranks compare when they connect. Any thread may ask.
Tunings tunings_in_force();

// Sets what the one-sided table of this version needs. Throws if the user's settings would undo the
// order of signals. The library's lock guards it.
void prepare_one_sided(int version);

// NCCL reads NCCL_PROTO anew for each communicator, and a program may have changed or unset it.
class ProtocolGuard {
 public:
  // `prepare_nccl` has checked the present value.
  explicit ProtocolGuard(std::span<const DevicePlan> devices);

  void check_again();

 private:
  std::vector<DevicePlan> devices_;
  std::string checked_;
};

}  // namespace weft
