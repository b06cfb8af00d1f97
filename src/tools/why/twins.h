// Twins are processes with one host name, pid and rank, as in containers made from one template.
#pragma once

#include <vector>

#include "report/report.h"

namespace weft {

// Adds "#2", "#3" and so on to the host of each twin after the first, in its own dumps and wherever
// its peers name it. The twins that gave no report share the last number.
void tell_twins_apart(const std::vector<Dump*>& dumps);

}  // namespace weft
