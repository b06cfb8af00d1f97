// Keeps a library in the process for good.
#pragma once

#include <dlfcn.h>

namespace weft {

// It takes the loader's lock, so it is not for a thread that dlclose may be waiting for.
inline void pin_library_at(const void* address) {
  if (Dl_info place{}; dladdr(address, &place) != 0) {
    dlopen(place.dli_fname, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE);
  }
}

}  // namespace weft
