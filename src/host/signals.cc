#include "host/signals.h"

#include <dlfcn.h>
#include <link.h>
#include <pthread.h>

#include <algorithm>

namespace weft {
namespace {

// Null for an address that is in no object, such as SIG_IGN.
const void* object_of(const void* address) {
  Dl_info place{};
  void* object = nullptr;
  return dladdr1(address, &place, &object, RTLD_DL_LINKMAP) != 0 ? object : nullptr;
}

std::vector<const void*> loaded_objects() {
  std::vector<const void*> objects;
  const auto add_headers = [](dl_phdr_info* object, size_t, void* list) {
    static_cast<decltype(objects)*>(list)->push_back(object->dlpi_phdr);
    return 0;
  };
  dl_iterate_phdr(add_headers, &objects);
  // Only now, because dladdr takes the loader's two locks in the other order.
  std::ranges::transform(objects, objects.begin(), object_of);
  std::erase(objects, nullptr);
  return objects;
}

}  // namespace

SignalGuard::SignalGuard() : application_(loaded_objects()) {
  for (int number = 1; number < NSIG; ++number) sigaction(number, nullptr, &actions_[number]);
  pthread_sigmask(SIG_SETMASK, nullptr, &mask_);
  sigaltstack(nullptr, &stack_);
}

SignalGuard::~SignalGuard() {
  for (int number = 1; number < NSIG; ++number) {
    const struct sigaction& before = actions_[number];
    struct sigaction now {};
    sigaction(number, nullptr, &now);
    const bool changed = now.sa_handler != before.sa_handler || now.sa_flags != before.sa_flags;
    if (changed && !is_applications(now)) sigaction(number, &before, nullptr);
  }
  sigaltstack(&stack_, nullptr);
  pthread_sigmask(SIG_SETMASK, &mask_, nullptr);
}

void SignalGuard::distrust(const void* code) { std::erase(application_, object_of(code)); }

bool SignalGuard::is_applications(const struct sigaction& action) const {
  const void* object = object_of(reinterpret_cast<const void*>(action.sa_handler));
  return std::ranges::count(application_, object) != 0;
}

}  // namespace weft
