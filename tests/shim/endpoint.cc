// Endpoints: their set-up, and the faults that befall an operation between its post and its end.
#include <rdma/fi_cm.h>

#include <algorithm>

#include "objects.h"
#include "rules.h"

namespace shim {
namespace {

int bind_endpoint(fid_t object, fid_t other, uint64_t flags) {
  Endpoint& endpoint = Endpoint::from(object);
  const Visit visit(endpoint.domain);
  if (const int error = faults().fail(Call::ep_bind)) return error;
  require(!endpoint.enabled, "an endpoint was bound after fi_enable");
  if (other->fclass == FI_CLASS_AV) {
    endpoint.table = &AddressTable::from(other);
    ++endpoint.table->dependents;
    return 0;
  }
  if (other->fclass == FI_CLASS_EQ) {
    endpoint.events = &EventQueue::from(other);
    endpoint.events->users.add(1);
    return 0;
  }
  if (other->fclass != FI_CLASS_CQ || (flags & ~(FI_TRANSMIT | FI_RECV)) != 0) return -FI_ENOSYS;
  Queue& queue = Queue::from(other);
  if (endpoint.transmit_queue != &queue && endpoint.receive_queue != &queue) {
    queue.endpoints.push_back(&endpoint);
    ++queue.dependents;
  }
  if ((flags & FI_TRANSMIT) != 0) endpoint.transmit_queue = &queue;
  if ((flags & FI_RECV) != 0) endpoint.receive_queue = &queue;
  return 0;
}

int control_endpoint(fid_t object, int command, void* argument) {
  Endpoint& endpoint = Endpoint::from(object);
  const Visit visit(endpoint.domain);
  if (command != FI_ENABLE) {
    return endpoint.inner ? fi_control(&endpoint.inner->fid, command, argument) : -FI_ENOSYS;
  }
  if (const int error = faults().fail(Call::enable)) return error;
  require(endpoint.transmit_queue && endpoint.receive_queue,
          "an endpoint was enabled without its completion queues");
  require(endpoint.needs_connection() ? endpoint.events != nullptr : endpoint.table != nullptr,
          "an endpoint was enabled without its event queue or address table");
  if (const int error = endpoint.wire->enable()) return error;
  endpoint.enabled = true;
  return 0;
}

int close_endpoint(fid_t object) {
  Endpoint& endpoint = Endpoint::from(object);
  const Visit visit(endpoint.domain);
  endpoint.wire.reset();
  std::set queues{endpoint.transmit_queue, endpoint.receive_queue};
  queues.erase(nullptr);
  for (Queue* queue : queues) queue->collect();
  endpoint.abandon_operations();
  for (Queue* queue : queues) {
    queue->forget(endpoint);
    --queue->dependents;
  }
  if (endpoint.table != nullptr) --endpoint.table->dependents;
  if (endpoint.events != nullptr) endpoint.events->users.add(-1);
  return dispose(endpoint, "an endpoint");
}

ssize_t cancel_operation(fid_t object, void* context) {
  const Visit visit(Endpoint::from(object).domain);
  return Endpoint::from(object).cancel(context);
}

int get_option(fid_t object, int level, int option, void* value, size_t* size) {
  const Visit visit(Endpoint::from(object).domain);
  return Endpoint::from(object).wire->get_option(level, option, value, size);
}

int set_option(fid_t object, int level, int option, const void* value, size_t size) {
  const Visit visit(Endpoint::from(object).domain);
  return Endpoint::from(object).wire->set_option(level, option, value, size);
}

int get_name(fid_t object, void* address, size_t* size) {
  const Visit visit(Endpoint::from(object).domain);
  if (const int error = faults().fail(Call::getname)) return error;
  return Endpoint::from(object).wire->name(address, size);
}

// The real provider's endpoint, for a call that concerns its connection.
fid_ep* connection_of(fid_ep* object) {
  const Endpoint& endpoint = Endpoint::from(object);
  require(endpoint.needs_connection(), "only an FI_EP_MSG endpoint has a connection");
  require(endpoint.enabled, "an endpoint was used before fi_enable");
  return endpoint.inner;
}

int get_peer(fid_ep* object, void* address, size_t* size) {
  const Visit visit(Endpoint::from(object).domain);
  return fi_getpeer(connection_of(object), address, size);
}

int dial(fid_ep* object, const void* address, const void* data, size_t size) {
  const Visit visit(Endpoint::from(object).domain);
  if (const int error = faults().fail(Call::connect)) return error;
  return fi_connect(connection_of(object), address, data, size);
}

int answer(fid_ep* object, const void* data, size_t size) {
  const Visit visit(Endpoint::from(object).domain);
  if (const int error = faults().fail(Call::accept)) return error;
  return fi_accept(connection_of(object), data, size);
}

int shut_down(fid_ep* object, uint64_t flags) {
  const Visit visit(Endpoint::from(object).domain);
  return fi_shutdown(connection_of(object), flags);
}

fi_ops endpoint_base{.size = sizeof(fi_ops),
                     .close = close_endpoint,
                     .bind = bind_endpoint,
                     .control = control_endpoint};
fi_ops_ep endpoint_calls{.size = sizeof endpoint_calls,
                         .cancel = cancel_operation,
                         .getopt = get_option,
                         .setopt = set_option};
fi_ops_cm connection_calls{.size = sizeof connection_calls,
                           .getname = get_name,
                           .getpeer = get_peer,
                           .connect = dial,
                           .accept = answer,
                           .shutdown = shut_down};

// The caller may reuse an injected buffer at once.
void keep_copy(Operation& operation) {
  for (size_t i = 0; i < operation.count; ++i) {
    const auto* data = static_cast<const std::byte*>(operation.parts[i].iov_base);
    operation.injected.insert(operation.injected.end(), data, data + operation.parts[i].iov_len);
  }
  operation.count = 1;
  operation.parts[0] = {operation.injected.data(), operation.size};
  operation.regions = {};
}

Operation& adopt(Endpoint& endpoint, Operation request) {
  auto owner = std::make_unique<Operation>(std::move(request));
  Operation& operation = *owner;
  operation.endpoint = &endpoint;
  if (operation.has(FI_INJECT)) keep_copy(operation);
  endpoint.domain.operations.emplace(&operation, std::move(owner));
  ++(operation.receives() ? endpoint.receives : endpoint.transmits);
  counter(Count::operations).add(1);
  return operation;
}

void discard(Endpoint& endpoint, const Operation& operation) {
  --(operation.receives() ? endpoint.receives : endpoint.transmits);
  counter(Count::operations).add(-1);
  if (operation.real_context != nullptr) operation.real_context->operation = nullptr;
  endpoint.domain.operations.erase(&operation);
}

bool is_full(const Endpoint& endpoint, bool receives) {
  const Profile* profile = endpoint.domain.profile;
  if (profile == nullptr) return false;
  return receives ? endpoint.receives >= profile->receive_depth
                  : endpoint.transmits >= profile->transmit_depth;
}

// Gives a transmit to the wire, unless a fault holds it back or ends it first.
ssize_t transmit(Endpoint& endpoint, Operation& operation) {
  Domain& domain = endpoint.domain;
  faults().count_transmit(domain.nic);
  operation.due = faults().delay(domain.dice);
  if (domain.dice.chance(0.5) && faults().spoil(domain.dice)) {
    endpoint.complete(operation, FI_EIO);
  } else if (domain.link() != Link::up || !endpoint.held.empty() || operation.due > Clock::now()) {
    endpoint.held.push_back(&operation);
  } else {
    return endpoint.wire->submit(operation);
  }
  return 0;
}

}  // namespace

Endpoint::Endpoint(Domain& parent, const fi_info& offer, void* context)
    : Object(FI_CLASS_EP, &endpoint_base, context), domain(parent), info(fi_dupinfo(&offer)) {
  ops = &endpoint_calls;
  cm = &connection_calls;
  msg = &message_calls;
  tagged = &tagged_calls;
  rma = &rma_calls;
}

ssize_t Endpoint::post(Operation request) {
  const Visit visit(domain);
  check_post(*this, request);
  check_poll(domain);
  if (const int error = faults().refuse(request.call, domain.dice)) return error;
  const bool is_receive = request.receives();
  if (is_full(*this, is_receive)) return -FI_EAGAIN;

  void* const context = request.context;
  if (request.has(FI_COMPLETION)) borrow_context(*this, context);
  Operation& operation = adopt(*this, std::move(request));
  check_room(*(is_receive ? receive_queue : transmit_queue));
  const ssize_t result = is_receive ? wire->submit(operation) : transmit(*this, operation);
  if (result != 0) {
    discard(*this, operation);
    domain.contexts.erase(context);
  }
  return result;
}

ssize_t Endpoint::cancel(void* context) {
  require(domain.profile == nullptr || domain.profile->cancel, "this provider has no fi_cancel");
  for (const auto& [address, operation] : domain.operations) {
    if (operation->endpoint == this && operation->context == context && operation->receives()) {
      return wire->cancel(*operation);
    }
  }
  return 0;
}

void Endpoint::complete(Operation& operation, int error, size_t length, uint64_t flags,
                        uint64_t data) {
  const bool is_receive = operation.receives();
  if (error == 0 && !is_receive && domain.link() == Link::failing) error = FI_EHOSTUNREACH;
  if (error == 0 && faults().spoil(domain.dice)) error = FI_EIO;
  const Completion completion{.op_context = operation.context,
                              .flags = flags != 0 ? flags : completion_flags(operation.call),
                              .len = length,
                              .data = data,
                              .tag = operation.tag,
                              .err = error,
                              .prov_errno = error};
  const bool wanted = operation.has(FI_COMPLETION);
  discard(*this, operation);
  if (wanted) (is_receive ? receive_queue : transmit_queue)->push(completion, this);
}

void Endpoint::progress() {
  if (!enabled) return;
  const Link link = domain.link();
  if (link == Link::silent) return;
  while (!held.empty() && held.front()->due <= Clock::now()) {
    Operation& operation = *held.front();
    const ssize_t result = link == Link::up ? wire->submit(operation) : -FI_EHOSTUNREACH;
    if (result == -FI_EAGAIN) break;
    held.pop_front();
    if (result != 0) complete(operation, -result);
  }
  wire->progress();
}

// A closed endpoint may drop its operations without completions.
void Endpoint::abandon_operations() {
  for (auto each = domain.operations.begin(); each != domain.operations.end();) {
    const Operation& operation = *(each++)->second;
    if (operation.endpoint != this) continue;
    domain.contexts.erase(operation.context);
    discard(*this, operation);
  }
}

int open_endpoint(fid_domain* parent, fi_info* offer, fid_ep** out, void* context) {
  Domain& domain = Domain::from(parent);
  const Visit visit(domain);
  if (const int error = faults().fail(Call::endpoint)) return error;
  const uint32_t traffic_class = offer->tx_attr->tclass;
  if (domain.profile != nullptr && domain.profile->traffic_labels_only &&
      traffic_class != FI_TC_UNSPEC &&
      (traffic_class < FI_TC_LABEL || traffic_class > FI_TC_SCAVENGER)) {
    return -FI_EINVAL;
  }
  auto endpoint = std::make_unique<Endpoint>(domain, *offer, context);
  counter(Count::traffic_class).set(traffic_class);
  if (domain.profile != nullptr) {
    endpoint->wire = emulated_nic(*endpoint);
  } else if (const int error = open_passage(*endpoint, endpoint->wire)) {
    return error;
  }
  return hand_over(std::move(endpoint), out);
}

}  // namespace shim
