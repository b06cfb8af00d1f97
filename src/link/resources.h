// What all the devices and shards of a process draw on. Any thread may use each part.
#pragma once

#include "fabric/stream_listeners.h"
#include "link/link_budget.h"
#include "nic/worker.h"

namespace weft {

struct Resources {
  explicit Resources(size_t bulk_links) : links(bulk_links) {}

  LinkBudget links;
  Workers workers;
  StreamListeners listeners;
};

}  // namespace weft
