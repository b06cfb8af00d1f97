// What a test may ask of the preloaded test library. README.md lists the names.
#pragma once

#include <dlfcn.h>

#include <stdexcept>

namespace shim {

inline bool loaded() { return dlsym(RTLD_DEFAULT, "shim_count") != nullptr; }

template <class Function>
Function* entry_point(const char* name) {
  if (!loaded()) throw std::runtime_error("libweft-shim.so is not preloaded");
  return reinterpret_cast<Function*>(dlsym(RTLD_DEFAULT, name));
}

inline long count(const char* what) { return entry_point<long(const char*)>("shim_count")(what); }

// Changes a fault as if the variable had been set, and restarts whatever it counts towards.
inline void set(const char* variable, const char* value) {
  entry_point<void(const char*, const char*)>("shim_set")(variable, value);
}

// Restarts `watched_bytes` for this memory.
inline void watch(const void* data, size_t size) {
  entry_point<void(const void*, size_t)>("shim_watch")(data, size);
}

}  // namespace shim
