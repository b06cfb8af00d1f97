// The verbs for protection domains, and for the registrations and address handles in them.
#include <algorithm>

#include "objects.h"

using namespace softefa;

ibv_pd* ibv_alloc_pd(ibv_context* context) {
  const Lock lock;
  add(counts().domains);
  return new ibv_pd{context, ++own_host().serial};
}

int ibv_dealloc_pd(ibv_pd* domain) {
  delete domain;
  return 0;
}

ibv_mr* ibv_reg_mr_iova2(ibv_pd* domain, void* data, size_t length, uint64_t address,
                         unsigned access) {
  if (length == 0 || address != reinterpret_cast<uint64_t>(data)) return refuse(EINVAL);
  if ((access & IBV_ACCESS_REMOTE_WRITE) != 0) {
    if ((machine().capabilities & can_write) == 0) return refuse(EOPNOTSUPP);
    if ((access & IBV_ACCESS_LOCAL_WRITE) == 0) return refuse(EINVAL);
  }
  const Lock lock;
  Host& host = own_host();
  Key* key = std::ranges::find(host.keys, 0U, &Key::domain);
  if (key == std::end(host.keys)) return refuse(ENOMEM);
  const uint32_t value = ++host.serial * most_keys + (key - host.keys);
  *key = {domain->handle, value, access, address, length};
  return new ibv_mr{domain->context, domain, data, length, 0, value, value};
}

ibv_mr* ibv_reg_mr(ibv_pd* domain, void* data, size_t length, int access) {
  return ibv_reg_mr_iova2(domain, data, length, reinterpret_cast<uint64_t>(data), access);
}

ibv_mr* ibv_reg_dmabuf_mr(ibv_pd*, uint64_t, size_t, uint64_t, int, int) {
  return refuse(EOPNOTSUPP);
}

int ibv_dereg_mr(ibv_mr* region) {
  const Lock lock;
  own_host().keys[region->lkey % most_keys] = {};
  delete region;
  return 0;
}

ibv_ah* ibv_create_ah(ibv_pd* domain, ibv_ah_attr* attributes) {
  const Lock lock;
  auto& handles = own_host().handles;
  const Port peer = port_of(attributes->grh.dgid);
  uint32_t number = own_host().handle_for(domain->handle, peer);
  if (number == no_handle) number = std::ranges::find(handles, 0U, &Handle::users) - handles;
  if (number == most_handles) return refuse(ENOMEM);
  handles[number] = {domain->handle, handles[number].users + 1, peer};
  return new AddressHandle{{domain->context, domain, number}, peer};
}

int efadv_query_ah(ibv_ah* handle, EfaHandleAttributes* attributes, uint32_t /*size*/) {
  *attributes = {.number = static_cast<uint16_t>(handle->handle)};
  return 0;
}

int ibv_destroy_ah(ibv_ah* handle) {
  const Lock lock;
  Handle& shared = own_host().handles[handle->handle];
  if (--shared.users == 0) shared = {};
  delete static_cast<AddressHandle*>(handle);
  return 0;
}
