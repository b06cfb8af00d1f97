#include "real.h"

#include <dlfcn.h>
#include <link.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <span>

#include "settings.h"

namespace shim::real {
namespace {

// dlclose holds the loader's lock while the plugin joins its threads. So what those threads call
// here must not use dlsym or dladdr, which take that lock.
struct Library {
  template <class Function>
  Function* find(const char* name) const {
    return reinterpret_cast<Function*>(dlsym(handle, name));
  }

  void* handle = dlopen("libfabric.so.1", RTLD_NOW);
  decltype(fi_version)* version = find<decltype(fi_version)>("fi_version");
  decltype(fi_getinfo)* getinfo = find<decltype(fi_getinfo)>("fi_getinfo");
  decltype(fi_fabric)* fabric = find<decltype(fi_fabric)>("fi_fabric");
};

const Library& library() {
  static const Library found;
  return found;
}

bool has_address(const dl_phdr_info& object, const void* code) {
  const uintptr_t offset = reinterpret_cast<uintptr_t>(code) - object.dlpi_addr;
  return std::ranges::any_of(std::span(object.dlpi_phdr, object.dlpi_phnum), [&](auto& segment) {
    return segment.p_type == PT_LOAD && offset - segment.p_vaddr < segment.p_memsz;
  });
}

// libfabric reads FI_PROVIDER once, when it starts. Giving a variable that exists a new value is
// safe beside a concurrent getenv.
bool start_without_filter() {
  const std::string filter(variable("FI_PROVIDER"));
  if (!filter.empty()) setenv("FI_PROVIDER", "^none", 1);
  fi_info* providers = nullptr;
  if (getinfo(version(), nullptr, nullptr, FI_PROV_ATTR_ONLY, nullptr, &providers) == 0) {
    fi_freeinfo(providers);
  }
  if (!filter.empty()) setenv("FI_PROVIDER", filter.c_str(), 1);
  return true;
}

}  // namespace

uint32_t version() { return library().version(); }

int getinfo(uint32_t version, const char* node, const char* service, uint64_t flags,
            const fi_info* hints, fi_info** offers) {
  return library().getinfo(version, node, service, flags, hints, offers);
}

int fabric(fi_fabric_attr* attributes, fid_fabric** out, void* context) {
  return library().fabric(attributes, out, context);
}

bool holds(const void* code) {
  const void* both[] = {code, reinterpret_cast<const void*>(library().version)};
  const auto has_both = [](dl_phdr_info* object, size_t, void* data) -> int {
    const auto* addresses = static_cast<const void**>(data);
    return has_address(*object, addresses[0]) && has_address(*object, addresses[1]);
  };
  return dl_iterate_phdr(has_both, static_cast<void*>(both)) != 0;
}

int tcp_on(const char* interface, Owned<fi_info>& offer) {
  [[maybe_unused]] static const bool started = start_without_filter();
  const Owned<fi_info> hints(fi_allocinfo());
  hints->caps = FI_MSG;
  hints->addr_format = FI_SOCKADDR_IN;
  hints->ep_attr->type = FI_EP_RDM;
  hints->tx_attr->msg_order = hints->rx_attr->msg_order = FI_ORDER_SAS;
  hints->domain_attr->name = strdup(interface);
  hints->fabric_attr->prov_name = strdup(version() < FI_VERSION(1, 18) ? "net" : "tcp");
  Owned<fi_info> offers;
  const int result = open(offers, [&](fi_info** out) {
    return getinfo(FI_VERSION(1, 17), nullptr, nullptr, 0, hints.get(), out);
  });
  for (const fi_info* each = offers.get(); each != nullptr; each = each->next) {
    if (std::strcmp(each->fabric_attr->prov_name, hints->fabric_attr->prov_name) != 0) continue;
    offer.reset(fi_dupinfo(each));
    return 0;
  }
  return result != 0 ? result : -FI_ENODATA;
}

}  // namespace shim::real
