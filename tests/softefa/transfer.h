// A work request, and what it does at its target. The process that posted it does all the work,
// straight in the target's memory, so the NIC of a process that is stopped still answers.
#pragma once

#include <optional>
#include <span>

#include "network.h"

namespace softefa {

struct Request {
  bool is_send() const { return opcode == IBV_WR_SEND || opcode == IBV_WR_SEND_WITH_IMM; }
  bool is_read() const { return opcode == IBV_WR_RDMA_READ; }
  bool has_data() const {
    return opcode == IBV_WR_SEND_WITH_IMM || opcode == IBV_WR_RDMA_WRITE_WITH_IMM;
  }
  std::span<const ibv_sge> local() const { return {pieces, count}; }

  uint64_t id;
  ibv_wr_opcode opcode;
  uint32_t queue;
  uint32_t data = 0, remote_key = 0;
  uint64_t remote_address = 0;

  Port peer{};
  uint32_t peer_queue = 0, peer_qkey = 0;

  uint32_t length = 0, count = 0;
  ibv_sge pieces[send_pieces]{};
  char inlined[inline_size]{};  // the payload, if there are no pieces

  uint32_t moved_front = 0, moved_back = 0;  // of an RDMA, from either end
};

// What the NIC finds wrong with a request before anything is sent.
Status check_locally(const Request& request);

// Moves a send, or a part of an RDMA. Empty if the request needs another turn.
std::optional<Status> deliver(Request& request, Host& target);

}  // namespace softefa
