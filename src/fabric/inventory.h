// The devices that NCCL is shown, before it fuses any.
#pragma once

#include <string>
#include <vector>

#include "base/settings.h"
#include "fabric/gpudirect.h"
#include "fabric/nic.h"
#include "platform/grouping.h"
#include "platform/profile.h"

namespace weft {

struct DevicePlan {
  std::vector<Nic> rails;  // 1 to max_rails, of one provider and alike in their GpuAbilities
  int rail_id = -1;        // NCCL's railId
  Finding no_gpudirect;    // why not, if the rails lack it
  // NCCL's settings on which ranks must agree, as in a wire::Hello, in under 2 KiB. Every
  // host has the same names in the same order, and equal meanings are spelt alike.
  std::string nccl_values;

  std::string name() const;
  // Each rail's true speed, or else WEFT_SPEED, or else `unknown_speed`.
  uint64_t megabits_per_second(const Settings& settings) const;
  // Like "yes (by dma-buf)" or "no".
  std::string gpudirect_text() const;
};

inline constexpr uint64_t unknown_speed = 10'000;

struct Inventory {
  std::vector<DevicePlan> devices;  // one or more
  std::vector<Gpu> gpus;
  Topology topology;
  Defaults defaults;  // from the profiles, less libfabric's and the NICs' that the user overruled
  Tunings tunings;
  Trials trials;                      // the NICs stay open for the checks that follow
  std::vector<std::string> problems;  // that made it less than it might have been

  const Nic& first_nic() const { return devices.front().rails.front(); }
  // Whether NCCL, left to read sysfs, would get a wrong picture.
  bool needs_nccl_xml() const;
  std::string nccl_xml() const;
};

struct TreeRequest {
  bool always = false;             // read the tree even if no NIC is on it
  std::optional<Profile> profile;  // use this one, whatever the machine is called
};

// Sets libfabric's variables, and finds and groups the NICs. Throws when there is no usable NIC.
Inventory take_inventory(const Settings& settings, const TreeRequest& tree = {});

// Fills in the GpuAbilities, by trial on a GPU that the process already uses.
void check_gpudirect(const Settings& settings, Inventory& inventory);

}  // namespace weft
