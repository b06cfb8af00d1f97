// Finds the algorithms and protocols that beat NCCL's own choice, and saves them as a profile.
#pragma once

#include "comparison.h"

namespace weft::bench {

// `weft` is the contender to tune, and `compared` what the comparison has found. Returns false if
// anything failed.
bool tune(const CompareOptions& options, const Setup& weft, const Results& compared,
          Cluster& cluster, bool speaks);

}  // namespace weft::bench
