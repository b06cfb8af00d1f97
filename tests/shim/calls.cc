// Turns each data transfer call into an Operation. A call that is missing here crashes its caller.
#include <rdma/fi_rma.h>
#include <rdma/fi_tagged.h>

#include "objects.h"

namespace shim {
namespace {

ssize_t post(fid_ep* endpoint, const iovec* parts, void** descriptors, size_t count,
             Operation operation) {
  require(count <= Operation::most_parts, "{} parts exceed iov_limit", count);
  operation.count = count;
  for (size_t i = 0; i < count; ++i) {
    operation.parts[i] = parts[i];
    operation.regions[i] = descriptors == nullptr ? nullptr : static_cast<Region*>(descriptors[i]);
    operation.size += parts[i].iov_len;
  }
  return Endpoint::from(endpoint).post(std::move(operation));
}

// The short forms take their flags from the endpoint.
ssize_t post(fid_ep* endpoint, const void* data, size_t size, void* descriptor,
             Operation operation) {
  if (!operation.has(FI_INJECT)) {
    operation.flags |= FI_COMPLETION;
    if (!operation.receives()) operation.flags |= Endpoint::from(endpoint).info->tx_attr->op_flags;
  }
  const iovec part{const_cast<void*>(data), size};
  return post(endpoint, &part, &descriptor, 1, std::move(operation));
}

template <Call call>
ssize_t post_message(fid_ep* endpoint, const fi_msg* message, uint64_t flags) {
  return post(endpoint, message->msg_iov, message->desc, message->iov_count,
              {.call = call,
               .context = message->context,
               .flags = flags | FI_COMPLETION,
               .peer = message->addr,
               .data = message->data});
}

template <Call call>
ssize_t post_tagged(fid_ep* endpoint, const fi_msg_tagged* message, uint64_t flags) {
  return post(endpoint, message->msg_iov, message->desc, message->iov_count,
              {.call = call,
               .context = message->context,
               .flags = flags | FI_COMPLETION,
               .peer = message->addr,
               .tag = message->tag,
               .ignore = message->ignore,
               .data = message->data});
}

template <Call call>
ssize_t post_rma(fid_ep* endpoint, const fi_msg_rma* message, uint64_t flags) {
  require(message->rma_iov_count == 1, "{} ranges exceed rma_iov_limit", message->rma_iov_count);
  const Profile* profile = Endpoint::from(endpoint).domain.profile;
  if ((flags & FI_REMOTE_CQ_DATA) != 0 && profile != nullptr && !profile->write_data_flag) {
    return -FI_EBADFLAGS;
  }
  return post(endpoint, message->msg_iov, message->desc, message->iov_count,
              {.call = call,
               .context = message->context,
               .flags = flags | FI_COMPLETION,
               .peer = message->addr,
               .data = message->data,
               .address = message->rma_iov->addr,
               .key = message->rma_iov->key});
}

template <Call call, class Data>
ssize_t transfer(fid_ep* endpoint, Data* data, size_t size, void* descriptor, fi_addr_t peer,
                 void* context) {
  return post(endpoint, data, size, descriptor, {.call = call, .context = context, .peer = peer});
}

ssize_t send_parts(fid_ep* endpoint, const iovec* parts, void** descriptors, size_t count,
                   fi_addr_t peer, void* context) {
  const fi_msg message{parts, descriptors, count, peer, context};
  return post_message<Call::send>(endpoint, &message,
                                  Endpoint::from(endpoint).info->tx_attr->op_flags);
}

ssize_t inject(fid_ep* endpoint, const void* data, size_t size, fi_addr_t peer) {
  return post(endpoint, data, size, nullptr,
              {.call = Call::send, .flags = FI_INJECT, .peer = peer});
}

ssize_t receive_tagged(fid_ep* endpoint, void* data, size_t size, void* descriptor, fi_addr_t peer,
                       uint64_t tag, uint64_t ignore, void* context) {
  return post(
      endpoint, data, size, descriptor,
      {.call = Call::trecv, .context = context, .peer = peer, .tag = tag, .ignore = ignore});
}

ssize_t send_tagged(fid_ep* endpoint, const void* data, size_t size, void* descriptor,
                    fi_addr_t peer, uint64_t tag, void* context) {
  return post(endpoint, data, size, descriptor,
              {.call = Call::tsend, .context = context, .peer = peer, .tag = tag});
}

template <Call call, class Data>
ssize_t access(fid_ep* endpoint, Data* data, size_t size, void* descriptor, fi_addr_t peer,
               uint64_t address, uint64_t key, void* context) {
  return post(endpoint, data, size, descriptor,
              {.call = call, .context = context, .peer = peer, .address = address, .key = key});
}

ssize_t write_with_data(fid_ep* endpoint, const void* data, size_t size, void* descriptor,
                        uint64_t cq_data, fi_addr_t peer, uint64_t address, uint64_t key,
                        void* context) {
  return post(endpoint, data, size, descriptor,
              {.call = Call::write,
               .context = context,
               .flags = FI_REMOTE_CQ_DATA,
               .peer = peer,
               .data = cq_data,
               .address = address,
               .key = key});
}

}  // namespace

fi_ops_msg message_calls{.size = sizeof message_calls,
                         .recv = transfer<Call::recv, void>,
                         .recvmsg = post_message<Call::recv>,
                         .send = transfer<Call::send, const void>,
                         .sendv = send_parts,
                         .sendmsg = post_message<Call::send>,
                         .inject = inject};

fi_ops_tagged tagged_calls{.size = sizeof tagged_calls,
                           .recv = receive_tagged,
                           .recvmsg = post_tagged<Call::trecv>,
                           .send = send_tagged,
                           .sendmsg = post_tagged<Call::tsend>};

fi_ops_rma rma_calls{.size = sizeof rma_calls,
                     .read = access<Call::read, void>,
                     .readmsg = post_rma<Call::read>,
                     .write = access<Call::write, const void>,
                     .writemsg = post_rma<Call::write>,
                     .writedata = write_with_data};

}  // namespace shim
