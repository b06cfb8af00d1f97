// The files that were built or installed together with this program.
#pragma once

#include <string>

namespace weft {

// The directory that holds this program.
std::string own_directory();
// Weft's library, or its bare name if it is not found.
std::string own_library();

}  // namespace weft
