#include "plugin/nccl_library.h"

#include <dlfcn.h>

#include <memory>

namespace weft {
namespace {

using Library = std::unique_ptr<void, int (*)(void*)>;

}  // namespace

void* nccl_function(abi::Logger logger, const char* name) {
  Dl_info place{};
  if (dladdr(reinterpret_cast<void*>(logger), &place) == 0) return nullptr;
  // A program cannot be opened by its name, and the process may hold a second NCCL.
  const Library nccl(dlopen(place.dli_fname, RTLD_LAZY | RTLD_NOLOAD), dlclose);
  void* const function = dlsym(nccl ? nccl.get() : RTLD_DEFAULT, name);
  Dl_info found{};
  return dladdr(function, &found) != 0 && found.dli_fbase == place.dli_fbase ? function : nullptr;
}

bool has_default_plugin(const char* file) {
  return Library(dlopen(file, RTLD_LAZY), dlclose) != nullptr;
}

}  // namespace weft
