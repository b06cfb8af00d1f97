// Picks the provider and lists its NICs.
#pragma once

#include <vector>

#include "base/settings.h"
#include "fabric/trial.h"

namespace weft {

// The working NICs of the best provider that has any, each once. With `gpu_memory`, an offer with
// FI_HMEM is taken where there is one. Each stays open in `trials`. Throws when there is no such
// provider.
std::vector<Nic> discover_nics(const Settings& settings, bool gpu_memory, Trials& trials);

}  // namespace weft
