// What a plugin can learn from the loader about the NCCL that has loaded it.
#pragma once

#include "weft/abi/common.h"

namespace weft {

// A function of the library that holds NCCL's `logger`. Null if it has none of that name, or hides
// its symbols as an NCCL does that is linked into its program.
void* nccl_function(abi::Logger logger, const char* name);

// Whether NCCL finds this file, which it takes as a plugin when no other is named.
bool has_default_plugin(const char* file);

}  // namespace weft
