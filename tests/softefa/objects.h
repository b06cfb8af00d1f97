// The objects that the provider is given. Its data path is not a set of symbols: verbs.h has
// inline functions, which call through pointers in the context, the queue and the queue pair.
#pragma once

#include <vector>

#include "engine.h"

namespace softefa {

struct Device : ibv_device {
  uint16_t nic;
};

inline uint16_t nic_of(ibv_context* context) { return static_cast<Device*>(context->device)->nic; }

struct AddressHandle : ibv_ah {
  Port peer;
};

struct Cq : ibv_cq_ex, EfaCompletionQueue {
  static Cq& from(ibv_cq_ex* queue) { return *static_cast<Cq*>(queue); }
  static Cq& from(ibv_cq* queue) { return from(reinterpret_cast<ibv_cq_ex*>(queue)); }

  uint16_t number;
  CompletionRing* ring;
  Completion current;
  int queue_pairs;
  bool polling;  // rdma-core holds a spin lock from the start of a poll to its end
};

struct Qp : ibv_qp_ex {
  static Qp& from(ibv_qp_ex* queue) { return *static_cast<Qp*>(queue); }
  static Qp& from(ibv_qp* queue) { return from(reinterpret_cast<ibv_qp_ex*>(queue)); }

  QueuePair* shared;
  // A slot is free again once its completion has been read.
  std::atomic<uint32_t> free_sends, free_receives;
  std::vector<Request> batch;
  int batch_error;
  bool in_batch;  // rdma-core holds the send queue's spin lock meanwhile
};

// Null if the completion's queue pair has been destroyed.
Qp* queue_pair_of(const Completion& completion);

// Gives a new queue pair the calls that build work requests.
void add_request_calls(ibv_qp_ex& queue);
int post_sends(ibv_qp* queue, ibv_send_wr* first, ibv_send_wr** refused);
int post_receives(ibv_qp* queue, ibv_recv_wr* first, ibv_recv_wr** refused);

}  // namespace softefa
