// The simulated fabric's connected endpoints. They behave as TCP's do: transfers keep their order,
// what the kernel has taken arrives though its endpoint closes, and a byte that reaches a closed
// endpoint resets the connection.
#include <rdma/fi_errno.h>

#include <algorithm>

#include "simulation/fabric.h"

namespace weft::sim {

size_t Fabric::open_listener(const fi_fabric_attr* attributes) {
  return open_endpoint(open_domain(attributes));
}

void Fabric::signal(Transfer::Kind kind, size_t from, size_t to, uint64_t data) {
  add({.kind = kind, .from = from, .to = to, .data = data, .owes_completion = false});
}

void Fabric::call(size_t endpoint, size_t listener, uint64_t token) {
  signal(Transfer::Kind::call, endpoint, listener, token);
}

void Fabric::answer(size_t caller, size_t endpoint) {
  if (endpoint == SIZE_MAX) return signal(Transfer::Kind::end, caller, caller);
  Endpoint& callee = endpoints_[endpoint];
  callee.peer = caller;
  callee.connected = true;
  callee.events->push_back({callee.object, FI_CONNECTED});
  endpoints_[caller].peer = endpoint;
  signal(Transfer::Kind::answer, endpoint, caller);
}

bool Fabric::must_wait_its_turn(const Transfer& transfer, bool to_land) const {
  return endpoints_[transfer.from].events != nullptr &&
         std::ranges::any_of(transfers_, [&](const Transfer& other) {
           return other.from == transfer.from && other.serial < transfer.serial && !other.landed &&
                  (to_land || (other.owes_completion && other.kind != Transfer::Kind::read &&
                               (other.flags & FI_DELIVERY_COMPLETE) == 0));
         });
}

Fabric::Outcome Fabric::land_signal(const Transfer& transfer, Endpoint& target) {
  if (transfer.kind == Transfer::Kind::end) {
    end_connection(target);
  } else if (transfer.kind == Transfer::Kind::call) {
    target.events->push_back({target.object, FI_CONNREQ, 0, transfer.from, transfer.data});
  } else {
    target.connected = true;
    target.events->push_back({target.object, FI_CONNECTED});
  }
  return Outcome::over;
}

void Fabric::end_connection(Endpoint& endpoint) {
  if (std::exchange(endpoint.ended, true) || endpoint.domain == nullptr) return;
  endpoint.events->push_back(
      {endpoint.object, FI_SHUTDOWN, endpoint.connected ? 0 : FI_ECONNREFUSED});
  for (const Receive& receive : std::exchange(endpoint.receives, {})) {
    complete(*endpoint.domain, {.op_context = receive.context, .err = FI_ECANCELED});
  }
}

// What the provider had not yet given to the kernel is dropped, and the rest is followed by an end.
void Fabric::close_connection(size_t number) {
  Endpoint& endpoint = endpoints_[number];
  if (std::exchange(endpoint.domain, nullptr) == nullptr) return;
  for (Transfer& transfer : transfers_) {
    if (transfer.from == number) transfer.landed |= std::exchange(transfer.owes_completion, false);
  }
  endpoint.receives.clear();
  std::erase_if(*endpoint.events, [&](auto& event) { return event.object == endpoint.object; });
  if (endpoint.peer != SIZE_MAX) signal(Transfer::Kind::end, number, endpoint.peer);
}

void Fabric::close_connections(int host) {
  for (size_t number = 0; number < endpoints_.size(); ++number) {
    const Endpoint& endpoint = endpoints_[number];
    if (endpoint.port->host == host && endpoint.events != nullptr) close_connection(number);
  }
}

}  // namespace weft::sim
