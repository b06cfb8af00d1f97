// The interface that the device presents: libibverbs, and the EFA extensions of libefa.
//
// The extensions are declared here because Debian 12's <infiniband/efadv.h> predates RDMA write.
// libfabric passes the size of each structure, and newer versions only append to them.
#pragma once

#include <cerrno>
#include <cstddef>
#include <cstdint>

#pragma GCC visibility push(default)
#include <infiniband/verbs.h>

// These are macros around the functions that the device defines.
#undef ibv_query_port
#undef ibv_reg_mr

namespace softefa {

enum Capability : uint32_t {
  can_read = 1 << 0,
  can_limit_retries = 1 << 1,
  can_report_source = 1 << 2,
  can_write = 1 << 3,
  can_write_unsolicited = 1 << 4,  // a write with data uses up no receive
};

struct EfaDeviceAttributes {
  uint64_t reserved;
  uint32_t send_depth, receive_depth;
  uint16_t send_pieces, receive_pieces, inline_size, wide_inline_size;
  uint32_t capabilities, largest_rdma;
};

struct EfaHandleAttributes {
  uint64_t reserved;
  uint16_t number;
};

struct EfaQueuePairAttributes {
  static constexpr uint16_t unsolicited_writes = 1 << 0;

  uint64_t reserved;
  uint32_t type;
  uint16_t flags;
};

struct EfaCompletionQueue {
  uint64_t reserved;
  int (*read_source)(EfaCompletionQueue*, ibv_gid*);
  bool (*is_unsolicited)(EfaCompletionQueue*);
};

// How a verb that returns a pointer fails.
inline std::nullptr_t refuse(int error) {
  errno = error;
  return nullptr;
}

}  // namespace softefa

extern "C" {
int efadv_query_device(ibv_context*, softefa::EfaDeviceAttributes*, uint32_t size);
int efadv_query_ah(ibv_ah*, softefa::EfaHandleAttributes*, uint32_t size);
ibv_cq_ex* efadv_create_cq(ibv_context*, ibv_cq_init_attr_ex*, void*, uint32_t size);
softefa::EfaCompletionQueue* efadv_cq_from_ibv_cq_ex(ibv_cq_ex*);
ibv_qp* efadv_create_qp_ex(ibv_context*, ibv_qp_init_attr_ex*, softefa::EfaQueuePairAttributes*,
                           uint32_t size);
int efadv_query_cq(ibv_cq*, void*, uint32_t size);
int efadv_query_qp_wqs(ibv_qp*, void*, void*, uint32_t size);
int efadv_query_mr(ibv_mr*, void*, uint32_t size);
}
#pragma GCC visibility pop
