// Tells a dead link from a pair of NICs that were never meant to reach each other.
#pragma once

#include "tools/check/findings.h"

namespace weft {

// Gives `findings` a dead reading for each failed contact that is a fault, and its unused NICs.
void judge_cabling(const Contacts& contacts, Findings& findings);

}  // namespace weft
