// The course of `weft check`, and its measurements.
#pragma once

#include "tools/check/rounds.h"

namespace weft {

// Finds which NICs connect. Ranks then measure those links in pairs, one link at a time, so that no
// NIC serves two tests at once.
Findings survey(Team& team, const SurveyPlan& plan);

}  // namespace weft
