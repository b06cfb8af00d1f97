// The links between one rail of ours and one of the peer's.
#pragma once

#include <vector>

#include "link/path_estimate.h"
#include "nic/rail.h"
#include "wire/agreement.h"

namespace weft {

class Link;

struct Path {
  const unsigned index;
  const RailPair pair;
  const bool preferred;
  Rail& rail;
  Approach approach;
  PathEstimate estimate;
  Link* lead = nullptr;      // the link for frames; the bulk links have the numbers after its own
  std::vector<Link*> flows;  // the bulk links on which this end places chunks; BulkLinks says which
  Time heard_at{};           // the last sign that the peer reads or writes it
  uint64_t sent_bytes = 0;   // in chunks that have arrived
};

}  // namespace weft
