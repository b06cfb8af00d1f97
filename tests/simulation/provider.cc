// libfabric's calls, on the simulated fabric. A program that links this file loads no libfabric.
#include <rdma/fi_cm.h>
#include <rdma/fi_rma.h>
#include <rdma/fi_tagged.h>

#include <cstring>

#include "simulation/fabric.h"

namespace weft::sim {
namespace {

using Kind = Fabric::Transfer::Kind;

// The fabric knows an endpoint by a number, and the other objects by their fids' contexts.
template <class Object>
struct Numbered : Object {
  size_t number;
};

template <class Object>
size_t number_of(const Object* object) {
  return static_cast<const Numbered<Object>*>(object)->number;
}

Fabric::Events& events_of(fid_t queue) { return *static_cast<Fabric::Events*>(queue->context); }

Fabric::Domain& domain_of(void* context) { return *static_cast<Fabric::Domain*>(context); }

template <class Object>
int dispose(fid_t base) {
  auto* object = reinterpret_cast<Object*>(base);
  if constexpr (std::is_same_v<Object, fid_ep> || std::is_same_v<Object, fid_pep>) {
    Fabric::current().close_endpoint(number_of(object));
  }
  if constexpr (std::is_same_v<Object, fid_eq>) delete &events_of(base);
  if constexpr (std::is_same_v<Object, fid_mr>) Fabric::current().close_region(object->key);
  delete static_cast<Numbered<Object>*>(object);
  return 0;
}

template <class Object>
int bind(fid_t base, fid_t other, uint64_t /*flags*/) {
  if (other->fclass != FI_CLASS_EQ) return 0;
  Fabric::Endpoint& endpoint =
      Fabric::current().endpoint(number_of(reinterpret_cast<Object*>(base)));
  endpoint.object = base;
  endpoint.events = &events_of(other);
  return 0;
}

// Makes an object like `model`, on which enabling succeeds. Asked for its socket, it leaves the -1.
template <class Object>
int make(Object** out, void* context, Object model, size_t number = 0) {
  static fi_ops base{.close = dispose<Object>,
                     .bind = bind<Object>,
                     .control = [](fid_t, int, void*) { return 0; }};
  model.fid = {std::is_same_v<Object, fid_eq> ? FI_CLASS_EQ : FI_CLASS_UNSPEC, context, &base};
  *out = new Numbered<Object>{model, number};
  return 0;
}

std::span<std::byte> span_of(const iovec& part) {
  return {static_cast<std::byte*>(part.iov_base), part.iov_len};
}

template <class Message>
ssize_t transmit(Kind kind, fid_ep* endpoint, const Message& message, uint64_t flags,
                 uint64_t key = 0, uint64_t address = 0) {
  return Fabric::current().post({kind, number_of(endpoint), message.addr, message.context,
                                 span_of(*message.msg_iov), flags, key, address, message.data},
                                *message.desc);
}

template <Kind kind>
ssize_t access(fid_ep* endpoint, const fi_msg_rma* message, uint64_t flags) {
  return transmit(kind, endpoint, *message, flags, message->rma_iov->key, message->rma_iov->addr);
}

ssize_t read_completions(fid_cq* queue, void* out, size_t most) {
  Fabric::current().check_doorbells(domain_of(queue->fid.context));
  auto& entries = domain_of(queue->fid.context).queue.entries;
  if (entries.empty()) return -FI_EAGAIN;
  size_t count = 0;
  for (; count < most && !entries.empty() && entries.front().err == 0; entries.pop_front()) {
    std::memcpy(static_cast<fi_cq_data_entry*>(out) + count++, &entries.front(),
                sizeof(fi_cq_data_entry));
  }
  return count > 0 ? static_cast<ssize_t>(count) : -FI_EAVAIL;
}

ssize_t read_error(fid_cq* queue, fi_cq_err_entry* out, uint64_t /*flags*/) {
  auto& entries = domain_of(queue->fid.context).queue.entries;
  *out = entries.front();
  entries.pop_front();
  return 1;
}

// A caller's number stands in for the handle of its request.
ssize_t read_event(fid_eq* queue, uint32_t* kind, void* out, size_t /*size*/, uint64_t /*flags*/) {
  Fabric::Events& events = events_of(&queue->fid);
  if (events.empty()) return -FI_EAGAIN;
  const Fabric::ConnectionEvent event = events.front();
  if (event.error != 0) return -FI_EAVAIL;
  events.pop_front();
  *kind = event.kind;
  auto& entry = *static_cast<fi_eq_cm_entry*>(out);
  entry.fid = event.object;
  if (event.kind != FI_CONNREQ) return sizeof entry;
  entry.info = new fi_info{.handle = reinterpret_cast<fid_t>(event.caller + 1)};
  std::memcpy(entry.data, &event.token, sizeof event.token);
  return sizeof entry + sizeof event.token;
}

ssize_t read_event_error(fid_eq* queue, fi_eq_err_entry* out, uint64_t /*flags*/) {
  Fabric::Events& events = events_of(&queue->fid);
  out->context = events.front().object->context;
  out->err = events.front().error;
  events.pop_front();
  return sizeof *out;
}

template <class Object>
int get_name(fid_t object, void* name, size_t* size) {
  const size_t number = number_of(reinterpret_cast<Object*>(object));
  std::memcpy(name, &number, *size = sizeof number);
  return 0;
}

// The lambdas take the place of libfabric's long parameter lists.
// clang-format off
fi_ops_ep endpoint_calls{
    .cancel = [](fid_t endpoint, void* context) -> ssize_t {
      Fabric::current().cancel(number_of(reinterpret_cast<fid_ep*>(endpoint)), context);
      return 0;
    },
    .setopt = [](auto...) { return -FI_ENOPROTOOPT; }};
fi_ops_cm naming_calls{
    .getname = get_name<fid_ep>,
    .connect = [](fid_ep* endpoint, const void* listener, const void* token, size_t) {
      Fabric::current().call(number_of(endpoint), *static_cast<const size_t*>(listener),
                             *static_cast<const uint64_t*>(token));
      return 0;
    },
    .accept = [](fid_ep* endpoint, const void*, size_t) {
      Fabric::current().answer(Fabric::current().endpoint(number_of(endpoint)).peer, number_of(endpoint));
      return 0;
    }};
fi_ops_cm listener_calls{
    .getname = get_name<fid_pep>,
    .listen = [](fid_pep*) { return 0; },
    .reject = [](fid_pep*, fid_t handle, const void*, size_t) {
      Fabric::current().answer(reinterpret_cast<size_t>(handle) - 1, SIZE_MAX);
      return 0;
    }};
fi_ops_eq event_calls{.read = read_event, .readerr = read_event_error};
fi_ops_msg message_calls{
    .recv = [](fid_ep* endpoint, void* data, size_t size, void* descriptor, fi_addr_t, void* context) {
      return Fabric::current().post(number_of(endpoint), {context, span_of({data, size})}, descriptor);
    },
    .sendmsg = [](fid_ep* endpoint, const fi_msg* message, uint64_t flags) {
      return transmit(Kind::send, endpoint, *message, flags);
    }};
fi_ops_tagged tagged_calls{
    .recv = [](fid_ep* endpoint, void* data, size_t size, void* descriptor, fi_addr_t, uint64_t tag,
               uint64_t, void* context) {
      return Fabric::current().post(number_of(endpoint), {context, span_of({data, size}), tag},
                                    descriptor);
    },
    .sendmsg = [](fid_ep* endpoint, const fi_msg_tagged* message, uint64_t flags) {
      return transmit(Kind::tagged, endpoint, *message, flags, message->tag);
    }};
fi_ops_rma rma_calls{
    .readmsg = access<Kind::read>,
    .writemsg = access<Kind::write>,
    .writedata = [](fid_ep* endpoint, const void* data, size_t size, void* descriptor,
                    uint64_t completion_data, fi_addr_t peer, uint64_t address, uint64_t key,
                    void* context) {
      const iovec bytes{const_cast<void*>(data), size};
      const fi_msg message{&bytes, &descriptor, 1, peer, context, completion_data};
      return transmit(Kind::write, endpoint, message, FI_REMOTE_CQ_DATA | FI_DELIVERY_COMPLETE, key,
                      address);
    }};
fi_ops_av table_calls{
    .insert = [](fid_av*, const void* name, size_t, fi_addr_t* out, auto...) {
      std::memcpy(out, name, sizeof *out);
      return 1;
    },
    .remove = [](auto...) { return 0; }};
fi_ops_cq queue_calls{.read = read_completions, .readerr = read_error};
fi_ops_mr memory_calls{
    .regattr = [](fid_t domain, const fi_mr_attr* wish, uint64_t, fid_mr** out) {
      const uint64_t key = Fabric::current().open_region(domain_of(domain->context),
                                                         span_of(*wish->mr_iov), wish->access);
      return make(out, nullptr, {.mem_desc = reinterpret_cast<void*>(key), .key = key});
    }};
fi_ops_domain domain_calls{
    .av_open = [](fid_domain*, fi_av_attr*, fid_av** out, void*) {
      return make(out, nullptr, {.ops = &table_calls});
    },
    .cq_open = [](fid_domain* domain, fi_cq_attr*, fid_cq** out, void*) {
      return make(out, domain->fid.context, {.ops = &queue_calls});
    },
    .endpoint = [](fid_domain* domain, fi_info* info, fid_ep** out, void* context) {
      const size_t number = Fabric::current().open_endpoint(domain_of(domain->fid.context));
      Fabric::current().endpoint(number).peer = reinterpret_cast<size_t>(info->handle) - 1;
      return make(out, context,
                  {{}, &endpoint_calls, &naming_calls, &message_calls, &rma_calls, &tagged_calls}, number);
    }};
fi_ops_fabric fabric_calls{
    .domain = [](fid_fabric*, fi_info* info, fid_domain** out, void*) {
      return make(out, &Fabric::current().open_domain(info->fabric_attr),
                  {.ops = &domain_calls, .mr = &memory_calls});
    },
    .passive_ep = [](fid_fabric*, fi_info* info, fid_pep** out, void*) {
      return make(out, nullptr, {.cm = &listener_calls}, Fabric::current().open_listener(info->fabric_attr));
    },
    .eq_open = [](fid_fabric*, fi_eq_attr*, fid_eq** out, void*) {
      return make(out, new Fabric::Events, {.ops = &event_calls});
    }};
// clang-format on

Fabric* only = nullptr;

}  // namespace

Fabric::Fabric(Dice& dice, AwakeClock::Source clock) : dice_(dice), clock_(clock) { only = this; }
Fabric::~Fabric() { only = nullptr; }
Fabric& Fabric::current() { return *only; }

}  // namespace weft::sim

int fi_fabric(fi_fabric_attr* /*attributes*/, fid_fabric** out, void* /*context*/) {
  return weft::sim::make(out, nullptr, {.ops = &weft::sim::fabric_calls});
}

// The copy shares its attributes with the original, by which the fabric knows the NIC.
fi_info* fi_dupinfo(const fi_info* info) { return new fi_info(*info); }
void fi_freeinfo(fi_info* info) { delete info; }
// Tokens decide which end of a link dials, so they have to follow the seed.
extern "C" ssize_t getrandom(void* out, size_t size, unsigned /*flags*/) {
  for (std::byte& byte : std::span(static_cast<std::byte*>(out), size)) {
    byte = static_cast<std::byte>(weft::sim::Fabric::current().dice().roll());
  }
  return static_cast<ssize_t>(size);
}

uint32_t fi_version() { return FI_VERSION(2, 6); }
const char* fi_strerror(int error) { return std::strerror(error); }
