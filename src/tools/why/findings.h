// What `weft why` concludes, and the rules that lead there. docs/why.md has them in words.
#pragma once

#include <span>

#include "inquiry/finding.h"
#include "tools/why/job.h"

namespace weft::diagnosis {

// The gravest first. A `healthy` finding stands alone, and there is always one finding at least.
Findings diagnose(const JobGraph& job);

// The rules. Each returns nothing if it does not apply.
Findings find_lost(const JobGraph& job);         // silence.cc
Findings find_frozen(const JobGraph& job);       // silence.cc
Findings find_unreachable(const JobGraph& job);  // rails.cc
Findings find_bad_rails(const JobGraph& job);    // rails.cc
Findings find_hang(const JobGraph& job);         // waits.cc
Findings find_stragglers(const JobGraph& job);   // waits.cc

// An awaited peer is pinged each second, and its background thread answers.
inline constexpr Time long_silence = 3s;

// Like "rank 3 on node1", "ranks 0-3, 6 on node1" or "ranks 0-63".
std::string names_of(const JobGraph& job, std::span<const size_t> nodes);

}  // namespace weft::diagnosis
