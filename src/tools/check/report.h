// How `weft check` tells what it has found.
#pragma once

#include "tools/check/findings.h"

namespace weft {

// For two processes on this host: a line for each NIC.
void print_loopback_report(const Findings& findings);
// For several hosts: a matrix for each rail, and whom to suspect.
void print_cluster_report(const Findings& findings);
void print_json_report(const Findings& findings);

}  // namespace weft
