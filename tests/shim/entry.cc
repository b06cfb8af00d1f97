// The functions that the library exports.
#include <algorithm>

#include "objects.h"
#include "offers.h"

using namespace shim;

namespace {

bool shows_real_providers() {
  const std::vector<std::string>& names = machine().profiles;
  return names.empty() || std::find(names.begin(), names.end(), "real") != names.end();
}

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

uint32_t fi_version() {
  const bool pretend = !machine().profiles.empty() && !real::holds(__builtin_return_address(0));
  return pretend ? machine().version : real::version();
}

int fi_getinfo(uint32_t version, const char* node, const char* service, uint64_t flags,
               const fi_info* hints, fi_info** offers) {
  if (real::holds(__builtin_return_address(0))) {
    return real::getinfo(version, node, service, flags, hints, offers);
  }
  if (const int error = faults().fail(Call::getinfo)) return error;
  if (machine().profiles.empty())
    return real::getinfo(version, node, service, flags, hints, offers);
  if (version > machine().version) return -FI_ENOSYS;

  *offers = emulated_offers(hints);
  fi_info** end = offers;
  while (*end != nullptr) end = &(*end)->next;
  if (shows_real_providers()) {
    real::getinfo(std::min(version, real::version()), node, service, flags, hints, end);
  }
  return *offers == nullptr ? -FI_ENODATA : 0;
}

int fi_fabric(fi_fabric_attr* attributes, fid_fabric** out, void* context) {
  if (real::holds(__builtin_return_address(0))) return real::fabric(attributes, out, context);
  return open_fabric(attributes, out, context);
}

long shim_count(const char* what) { return counter(count_named(what)); }

void shim_set(const char* name, const char* value) { faults().set(name, value); }

void shim_watch(const void* data, size_t size) { watch(data, size); }

}  // extern "C"
#pragma GCC visibility pop
