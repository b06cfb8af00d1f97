// The verbs that make and destroy queue pairs. They are all of EFA's reliable kind, SRD.
#include <algorithm>
#include <bit>

#include "objects.h"

using namespace softefa;

namespace {

// By number. The lowest free one is taken, so that a stale address soon names a new queue pair.
std::atomic<Qp*> queue_pairs[most_queues];

}  // namespace

Qp* softefa::queue_pair_of(const Completion& completion) {
  Qp* queue = queue_pairs[completion.queue];
  return queue != nullptr && queue->qp_base.handle == completion.generation ? queue : nullptr;
}

ibv_qp* efadv_create_qp_ex(ibv_context* context, ibv_qp_init_attr_ex* attributes,
                           EfaQueuePairAttributes* efa, uint32_t /*size*/) {
  const ibv_qp_cap& depths = attributes->cap;
  if (depths.max_send_wr > send_depth || depths.max_recv_wr > receive_depth) return refuse(EINVAL);
  const Lock lock;
  const uint32_t number = std::find(queue_pairs, std::end(queue_pairs), nullptr) - queue_pairs;
  if (number == most_queues) return refuse(ENOMEM);
  add(counts().queue_pairs);

  QueuePair& shared = own_host().queues[number];
  shared.domain = attributes->pd->handle;
  shared.generation = ++own_host().serial;
  shared.nic = nic_of(context);
  shared.send_ring = Cq::from(attributes->send_cq).number;
  shared.receive_ring = Cq::from(attributes->recv_cq).number;
  shared.unsolicited = (efa->flags & EfaQueuePairAttributes::unsolicited_writes) != 0;
  shared.receives.reset(std::bit_ceil(depths.max_recv_wr));
  for (ibv_cq* each : {attributes->send_cq, attributes->recv_cq}) ++Cq::from(each).queue_pairs;

  auto* queue = new Qp{};
  queue->qp_base = {.context = context,
                    .qp_context = attributes->qp_context,
                    .pd = attributes->pd,
                    .send_cq = attributes->send_cq,
                    .recv_cq = attributes->recv_cq,
                    .handle = shared.generation,
                    .qp_num = number,
                    .qp_type = IBV_QPT_DRIVER};
  queue->shared = &shared;
  queue->free_sends = std::bit_ceil(depths.max_send_wr);
  queue->free_receives = shared.receives.size;
  add_request_calls(*queue);
  queue_pairs[number] = queue;
  return &queue->qp_base;
}

ibv_qp_ex* ibv_qp_to_qp_ex(ibv_qp* queue) { return &Qp::from(queue); }

int ibv_modify_qp(ibv_qp* queue, ibv_qp_attr* attributes, int changes) {
  const Lock lock;
  QueuePair& shared = *Qp::from(queue).shared;
  if ((changes & IBV_QP_QKEY) != 0) shared.qkey = attributes->qkey;
  if ((changes & IBV_QP_RNR_RETRY) != 0) shared.retries = attributes->rnr_retry;
  if ((changes & IBV_QP_STATE) != 0) queue->state = attributes->qp_state;
  shared.ready = queue->state == IBV_QPS_RTR || queue->state == IBV_QPS_RTS;
  return 0;
}

int ibv_query_qp_data_in_order(ibv_qp* /*queue*/, ibv_wr_opcode /*opcode*/, uint32_t /*flags*/) {
  constexpr int aligned_128_bytes = 1 << 1;
  return machine().whole_128_bytes ? aligned_128_bytes : 0;
}

int ibv_destroy_qp(ibv_qp* queue) {
  const Lock lock;
  for (ibv_cq* each : {queue->send_cq, queue->recv_cq}) {
    if (Cq::from(each).polling) abort_with("a queue pair was destroyed during a poll: a deadlock");
    --Cq::from(each).queue_pairs;
  }
  drop_requests(queue->qp_num);
  own_host().queues[queue->qp_num].ready = false;
  delete queue_pairs[queue->qp_num].exchange(nullptr);
  return 0;
}
