// What all the devices and shards of a process draw on. Any thread may use each part.
#pragma once

#include "fabric/stream_listeners.h"
#include "link/link_budget.h"
#include "link/memory_budget.h"
#include "nic/worker.h"

namespace weft {

struct Resources {
  // A fifth of `memory` is left for the small messages that credit also admits.
  Resources(size_t bulk_links, size_t memory)
      : links(bulk_links), credit(memory / 5 * 2), copies(memory / 5 * 2) {}

  LinkBudget links;
  MemoryBudget credit;
  MemoryBudget copies;
  Workers workers;
  StreamListeners listeners;
};

}  // namespace weft
