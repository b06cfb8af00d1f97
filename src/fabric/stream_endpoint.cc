#include "fabric/stream_endpoint.h"

#include <netinet/in.h>
#include <rdma/fi_cm.h>

#include <cstring>

#include "fabric/sockets.h"
#include "host/egress.h"

namespace weft {
namespace {

// A link-local address names an interface, and the peer has given one of its own.
Address as_seen_from(const Nic& nic, Address listener) {
  if (!nic.interface || !nic.interface->address.is_link_local()) return listener;
  listener.resize(sizeof(sockaddr_in6));
  const uint32_t scope = nic.interface->index;
  std::memcpy(&listener[offsetof(sockaddr_in6, sin6_scope_id)], &scope, sizeof scope);
  return listener;
}

}  // namespace

StreamEndpoint::StreamEndpoint(Domain& domain, void* context, const Nic& nic, Address listener,
                               uint64_t token, bool bound) {
  listener = as_seen_from(nic, std::move(listener));
  // The provider reads as many bytes as its format has, whatever the peer sent.
  Address padded = listener;
  padded.resize(largest_address);
  domain.connection_events();  // they take descriptors too

  const NewSocket made;
  open(domain, *copy_info(nic.info.get()), context);
  fid& object = endpoint_->fid;
  if (bound && nic.interface) bind_to_nic(made.of(object, name_of(object, nic)), *nic.interface);
  check(fi_connect(get(), padded.data(), &token, sizeof token), "fi_connect", nic.name);
  socket_ = made.borrow(made.of(object, name_of(object, nic), listener));
}

StreamEndpoint::StreamEndpoint(Domain& domain, void* context, StreamCall& call)
    : socket_(call.take_socket()) {
  open(domain, call.info(), context);
  check(fi_accept(get(), nullptr, 0), "fi_accept", domain.nic().name);
  call.mark_accepted();
}

// For bulk data, tcp would turn Nagle's algorithm back on. So it gets no traffic class.
void StreamEndpoint::open(Domain& domain, fi_info& info, void* context) {
  const Nic& nic = domain.nic();
  endpoint_ = make<fid_ep>(nic.name, "fi_endpoint", [&](auto out) {
    return fi_endpoint(domain.get(), &info, out, context);
  });
  check(fi_ep_bind(get(), &domain.connection_events()->fid, 0), "fi_ep_bind", nic.name);
  check(fi_ep_bind(get(), &domain.cq()->fid, FI_TRANSMIT | FI_RECV), "fi_ep_bind", nic.name);
  check(fi_enable(get()), "fi_enable", nic.name);
}

}  // namespace weft
