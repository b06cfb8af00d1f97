// The rules that read the communicators' records. docs/why.md has them in words. Each takes time in
// proportion to the records, and returns nothing if it does not apply.
#pragma once

#include "inquiry/groups.h"

namespace weft::diagnosis {

inline constexpr Time least_watched = 500ms;
inline constexpr Time short_stall = 1s;
// No step of a healthy job stands still for this long.
inline constexpr Time long_stall = 10s;
// As shares of the time watched. The stages of a healthy pipeline differ more than its replicas do.
inline constexpr double least_lag = 0.15;
inline constexpr double least_lag_among_stages = 0.5;

inline constexpr const char* missing_times =
    "What is missing is the GPUs' times, which need WEFT_KERNEL_TIMES=1 in the job";

// Ranks that have launched different operations under one number. The earliest comes first.
Findings find_disagreements(const Groups& groups);  // disagreements.cc
// Follows the waits that have lasted for `patience`, and for all the time watched, to their end.
// Ranks that only wait for a request are `healthy`.
Findings find_stall(const Groups& groups, Time patience);  // stalls.cc
// Ranks for which the others keep waiting, while the job moves.
Findings find_slow_ranks(const Groups& groups);  // slow_ranks.cc
// For a job in which those find nothing: `healthy`, or `unknown` with what is missing.
// `network_moves` says that Weft's network was seen at work, and has shown no late rank.
Finding judge_the_rest(const Groups& groups, bool network_moves = false);  // slow_ranks.cc

}  // namespace weft::diagnosis
