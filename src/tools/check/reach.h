// The first half of `weft check`: which NIC connects to which.
#pragma once

#include "tools/check/rounds.h"
#include "tools/loaded_plugin.h"

namespace weft {

// Tries each NIC with one NIC of every partner, and then those that failed with one another. All
// the tries of either kind run at once, so dead links cost two time-outs however many they are.
// `plugin` is null on a rank that has failed.
Contacts make_contacts(Team& team, const SurveyPlan& plan, LoadedPlugin* plugin,
                       Findings& findings);

}  // namespace weft
