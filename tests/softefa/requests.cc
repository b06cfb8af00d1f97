// The verbs that post work requests. A batch is posted whole, with one doorbell, or not at all.
#include <algorithm>
#include <cstring>

#include "objects.h"

namespace softefa {
namespace {

Request& newest(ibv_qp_ex* queue) { return Qp::from(queue).batch.back(); }

void start_batch(ibv_qp_ex* queue) {
  Qp::from(queue).batch.clear();
  Qp::from(queue).batch_error = 0;
  Qp::from(queue).in_batch = true;
}

void add_request(ibv_qp_ex* base, ibv_wr_opcode opcode, uint32_t data = 0, uint32_t key = 0,
                 uint64_t address = 0) {
  Qp& queue = Qp::from(base);
  if (queue.qp_base.state != IBV_QPS_RTS) queue.batch_error = EINVAL;
  if (queue.batch.size() >= queue.free_sends) queue.batch_error = ENOMEM;
  queue.batch.push_back({queue.wr_id, opcode, queue.qp_base.qp_num, data, key, address});
}

void set_pieces(ibv_qp_ex* queue, size_t count, const ibv_sge* pieces) {
  Request& request = newest(queue);
  if (request.is_send() ? count > send_pieces : count != 1) {
    Qp::from(queue).batch_error = EINVAL;
    return;
  }
  for (const ibv_sge& piece : std::span(pieces, count)) {
    request.pieces[request.count++] = piece;
    request.length += piece.length;
  }
}

void add_inline(ibv_qp_ex* queue, const void* data, size_t length) {
  Request& request = newest(queue);
  if (!request.is_send() || length > inline_size - request.length) {
    Qp::from(queue).batch_error = EINVAL;
    return;
  }
  std::memcpy(request.inlined + request.length, data, length);
  request.length += length;
}

void set_peer(ibv_qp_ex* queue, ibv_ah* handle, uint32_t number, uint32_t qkey) {
  Request& request = newest(queue);
  request.peer = static_cast<AddressHandle*>(handle)->peer;
  request.peer_queue = number;
  request.peer_qkey = qkey;
}

int post_batch(ibv_qp_ex* base) {
  Qp& queue = Qp::from(base);
  queue.in_batch = false;
  if (queue.batch_error != 0 || queue.batch.empty()) return queue.batch_error;
  queue.free_sends -= queue.batch.size();
  ring_doorbell(queue.batch);
  return 0;
}

}  // namespace

void add_request_calls(ibv_qp_ex& queue) {
  queue.wr_start = start_batch;
  queue.wr_send = [](ibv_qp_ex* it) { add_request(it, IBV_WR_SEND); };
  queue.wr_send_imm = [](ibv_qp_ex* it, __be32 data) {
    add_request(it, IBV_WR_SEND_WITH_IMM, data);
  };
  queue.wr_rdma_read = [](ibv_qp_ex* it, uint32_t key, uint64_t address) {
    add_request(it, IBV_WR_RDMA_READ, 0, key, address);
  };
  queue.wr_rdma_write = [](ibv_qp_ex* it, uint32_t key, uint64_t address) {
    add_request(it, IBV_WR_RDMA_WRITE, 0, key, address);
  };
  queue.wr_rdma_write_imm = [](ibv_qp_ex* it, uint32_t key, uint64_t address, __be32 data) {
    add_request(it, IBV_WR_RDMA_WRITE_WITH_IMM, data, key, address);
  };
  queue.wr_set_sge_list = set_pieces;
  queue.wr_set_inline_data_list = [](ibv_qp_ex* it, size_t count, const ibv_data_buf* pieces) {
    for (const auto& piece : std::span(pieces, count)) add_inline(it, piece.addr, piece.length);
  };
  queue.wr_set_ud_addr = set_peer;
  queue.wr_complete = post_batch;
}

// libfabric 1.17 sends through this older call.
int post_sends(ibv_qp* base, ibv_send_wr* first, ibv_send_wr** refused) {
  Qp* const queue = &Qp::from(base);
  start_batch(queue);
  for (const ibv_send_wr* each = first; each != nullptr; each = each->next) {
    queue->wr_id = each->wr_id;
    add_request(queue, each->opcode, each->imm_data);
    if ((each->send_flags & IBV_SEND_INLINE) == 0) {
      set_pieces(queue, each->num_sge, each->sg_list);
    } else {
      for (const ibv_sge& piece : std::span(each->sg_list, each->num_sge)) {
        add_inline(queue, reinterpret_cast<void*>(piece.addr), piece.length);
      }
    }
    set_peer(queue, each->wr.ud.ah, each->wr.ud.remote_qpn, each->wr.ud.remote_qkey);
  }
  *refused = first;
  return post_batch(queue);
}

int post_receives(ibv_qp* base, ibv_recv_wr* first, ibv_recv_wr** refused) {
  Qp& queue = Qp::from(base);
  for (ibv_recv_wr* each = first; each != nullptr; each = each->next) {
    Receive receive{each->wr_id, static_cast<uint32_t>(each->num_sge)};
    *refused = each;
    if (receive.count > receive_pieces) return EINVAL;
    if (queue.free_receives == 0) return ENOMEM;
    std::copy_n(each->sg_list, receive.count, receive.pieces);
    --queue.free_receives;
    queue.shared->receives.push(receive);
    add(counts().receives);
  }
  return 0;
}

}  // namespace softefa
