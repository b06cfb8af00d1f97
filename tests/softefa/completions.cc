// The verbs for completion queues.
#include <algorithm>
#include <bit>

#include "objects.h"

using namespace softefa;

namespace {

const Completion& current(ibv_cq_ex* queue) { return Cq::from(queue).current; }
const Completion& current(EfaCompletionQueue* queue) { return static_cast<Cq*>(queue)->current; }

int poll_next(ibv_cq_ex* base) {
  Cq& queue = Cq::from(base);
  if (queue.ring->empty()) return ENOENT;
  const Completion& entry = queue.current = queue.ring->front();
  queue.ring->pop();
  Qp* const owner = queue_pair_of(entry);
  if (owner == nullptr) return EINVAL;  // as rdma-core answers
  const bool is_arrival = (entry.opcode & IBV_WC_RECV) != 0;
  if (!is_arrival && owner->in_batch) abort_with("a poll in the middle of a batch: a deadlock");
  if (!entry.unsolicited) ++(is_arrival ? owner->free_receives : owner->free_sends);
  add(counts().completions);
  if (entry.status != Status::success) add(counts().errors);
  queue.wr_id = entry.id;
  queue.status = entry.status == Status::success ? IBV_WC_SUCCESS : IBV_WC_GENERAL_ERR;
  return 0;
}

int poll_first(ibv_cq_ex* queue, ibv_poll_cq_attr* /*attributes*/) {
  const int result = poll_engine() ? poll_next(queue) : ENOENT;
  Cq::from(queue).polling = result == 0;
  return result;
}

// The NIC names the source only if it has no address handle for it.
int read_source(EfaCompletionQueue* queue, ibv_gid* gid) {
  if (current(queue).source_handle != no_handle) return -ENOENT;
  *gid = gid_of(current(queue).source);
  return 0;
}

void add_calls(Cq& queue) {
  queue.start_poll = poll_first;
  queue.next_poll = poll_next;
  queue.end_poll = [](ibv_cq_ex* it) { Cq::from(it).polling = false; };
  queue.read_opcode = [](ibv_cq_ex* it) { return current(it).opcode; };
  queue.read_vendor_err = [](ibv_cq_ex* it) { return static_cast<uint32_t>(current(it).status); };
  queue.read_byte_len = [](ibv_cq_ex* it) { return current(it).length; };
  queue.read_imm_data = [](ibv_cq_ex* it) { return current(it).data; };
  queue.read_qp_num = [](ibv_cq_ex* it) { return current(it).queue; };
  queue.read_src_qp = [](ibv_cq_ex* it) -> uint32_t { return current(it).source_queue; };
  queue.read_slid = [](ibv_cq_ex* it) -> uint32_t { return current(it).source_handle; };
  queue.read_wc_flags = [](ibv_cq_ex* it) -> unsigned {
    return current(it).has_data ? IBV_WC_WITH_IMM : 0;
  };
  queue.read_source = read_source;
  queue.is_unsolicited = [](EfaCompletionQueue* it) { return current(it).unsolicited; };
}

}  // namespace

ibv_cq_ex* efadv_create_cq(ibv_context* context, ibv_cq_init_attr_ex* attributes, void* /*efa*/,
                           uint32_t /*size*/) {
  if (attributes->cqe > completion_depth) return refuse(EINVAL);
  const Lock lock;
  auto& rings = own_host().rings;
  CompletionRing* ring = std::ranges::find(rings, 0U, &CompletionRing::size);
  if (ring == std::end(rings)) return refuse(ENOMEM);
  ring->reset(std::bit_ceil(attributes->cqe));

  auto* queue = new Cq{};
  queue->context = context;
  queue->cqe = static_cast<int>(ring->size);
  queue->number = ring - rings;
  queue->ring = ring;
  add_calls(*queue);
  return queue;
}

EfaCompletionQueue* efadv_cq_from_ibv_cq_ex(ibv_cq_ex* queue) { return &Cq::from(queue); }

int ibv_destroy_cq(ibv_cq* base) {
  const Lock lock;
  Cq& queue = Cq::from(base);
  if (queue.queue_pairs != 0) return EBUSY;
  own_host().rings[queue.number].size = 0;
  delete &queue;
  return 0;
}
