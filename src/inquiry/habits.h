// A program repeats its operations step after step. Where numbers cannot say which rank is wrong,
// as between two, the one that has left its own pattern is.
#pragma once

#include "inquiry/groups.h"

namespace weft::diagnosis {

// An operation that a rank has launched, and that another disputes.
struct Claim {
  const Member& member;
  const RecordedOperation& operation;
};

// The claim that breaks its rank's pattern while the other keeps to its own, or null.
const Claim* odd_one_out(const Claim& one, const Claim& other);
// The one worker that has lately left its pattern while all the others keep theirs, or null.
const Worker* odd_one_out(const std::vector<const Worker*>& workers);

}  // namespace weft::diagnosis
