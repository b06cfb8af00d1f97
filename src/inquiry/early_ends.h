// Corrects the records of kernels whose end NCCL has stamped too early.
//
// A kernel's first thread stamps the end as soon as it is through. On a ring that thread has the
// last step. In a tree, under NVLS and under CollNet it only passes its own data on, so a rank that
// waits for the others seems to have finished at once, just like the rank that they all wait for.
#pragma once

#include "inquiry/groups.h"

namespace weft::diagnosis {

// Points the group's members to corrected copies of their records, which it adds to `copies`. An
// operation then runs until the last rank has started it.
void correct_early_ends(Group& group, std::deque<CommunicatorReport>& copies);

}  // namespace weft::diagnosis
