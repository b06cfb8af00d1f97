// libfabric's calls, on the simulated fabric. A program that links this file loads no libfabric.
#include <rdma/fi_cm.h>
#include <rdma/fi_rma.h>
#include <rdma/fi_tagged.h>

#include <cstring>

#include "simulation/fabric.h"

namespace weft::sim {
namespace {

using Kind = Fabric::Transfer::Kind;

// Each object keeps what the fabric knows it by in its fid's context.
template <class Object>
uintptr_t name_of(const Object* object) {
  return reinterpret_cast<uintptr_t>(object->fid.context);
}

Fabric::Domain& domain_of(void* context) { return *static_cast<Fabric::Domain*>(context); }

template <class Object>
int dispose(fid_t base) {
  auto* object = reinterpret_cast<Object*>(base);
  if constexpr (std::is_same_v<Object, fid_ep>) Fabric::current().close_endpoint(name_of(object));
  if constexpr (std::is_same_v<Object, fid_mr>) Fabric::current().close_region(object->key);
  delete object;
  return 0;
}

// Makes an object like `model`, on which binding and enabling succeed.
template <class Object>
int make(Object** out, void* context, Object model) {
  static fi_ops base{.close = dispose<Object>,
                     .bind = [](fid_t, fid_t, uint64_t) { return 0; },
                     .control = [](fid_t, int, void*) { return 0; }};
  model.fid = {.context = context, .ops = &base};
  *out = new Object(model);
  return 0;
}

std::span<std::byte> span_of(const iovec& part) {
  return {static_cast<std::byte*>(part.iov_base), part.iov_len};
}

template <class Message>
ssize_t transmit(Kind kind, fid_ep* endpoint, const Message& message, uint64_t flags,
                 uint64_t key = 0, uint64_t address = 0) {
  return Fabric::current().post({kind, name_of(endpoint), message.addr, message.context,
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

// The lambdas take the place of libfabric's long parameter lists.
// clang-format off
fi_ops_ep endpoint_calls{
    .cancel = [](fid_t endpoint, void* context) -> ssize_t {
      Fabric::current().cancel(reinterpret_cast<uintptr_t>(endpoint->context), context);
      return 0;
    },
    .setopt = [](auto...) { return -FI_ENOPROTOOPT; }};
fi_ops_cm naming_calls{
    .getname = [](fid_t endpoint, void* name, size_t* size) {
      std::memcpy(name, &endpoint->context, *size = sizeof endpoint->context);
      return 0;
    }};
fi_ops_msg message_calls{
    .recv = [](fid_ep* endpoint, void* data, size_t size, void* descriptor, fi_addr_t, void* context) {
      return Fabric::current().post(name_of(endpoint), {context, span_of({data, size})}, descriptor);
    },
    .sendmsg = [](fid_ep* endpoint, const fi_msg* message, uint64_t flags) {
      return transmit(Kind::send, endpoint, *message, flags);
    }};
fi_ops_tagged tagged_calls{
    .recv = [](fid_ep* endpoint, void* data, size_t size, void* descriptor, fi_addr_t, uint64_t tag,
               uint64_t, void* context) {
      return Fabric::current().post(name_of(endpoint), {context, span_of({data, size}), tag},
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
    .endpoint = [](fid_domain* domain, fi_info*, fid_ep** out, void*) {
      const size_t number = Fabric::current().open_endpoint(domain_of(domain->fid.context));
      return make(out, reinterpret_cast<void*>(number),
                  {{}, &endpoint_calls, &naming_calls, &message_calls, &rma_calls, &tagged_calls});
    }};
fi_ops_fabric fabric_calls{
    .domain = [](fid_fabric*, fi_info* info, fid_domain** out, void*) {
      return make(out, &Fabric::current().open_domain(info->fabric_attr),
                  {.ops = &domain_calls, .mr = &memory_calls});
    }};
// clang-format on

Fabric* only = nullptr;

}  // namespace

Fabric::Fabric(Dice& dice) : dice_(dice) { only = this; }
Fabric::~Fabric() { only = nullptr; }
Fabric& Fabric::current() { return *only; }

}  // namespace weft::sim

int fi_fabric(fi_fabric_attr* /*attributes*/, fid_fabric** out, void* /*context*/) {
  return weft::sim::make(out, nullptr, {.ops = &weft::sim::fabric_calls});
}

// The copy shares its attributes with the original, by which the fabric knows the NIC.
fi_info* fi_dupinfo(const fi_info* info) { return new fi_info(*info); }
void fi_freeinfo(fi_info* info) { delete info; }
uint32_t fi_version() { return FI_VERSION(2, 6); }
const char* fi_strerror(int error) { return std::strerror(error); }
