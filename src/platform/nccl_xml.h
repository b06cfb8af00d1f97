// The topology in the form of NCCL_TOPO_FILE.
#pragma once

#include <string>
#include <vector>

#include "platform/topology.h"

namespace weft {

// Each of `devices` lists the bus ids of its rails. NCCL knows a device by its first rail alone, so
// the links that lead there are widened to carry them all. What is left unsaid NCCL reads from
// sysfs, and it drops the GPUs that a job does not use.
std::string nccl_xml(const Topology& topology,
                     const std::vector<std::vector<std::string>>& devices);

}  // namespace weft
