// The verbs that list and describe NICs. Their names match the sysfs that `run` makes.
#include <algorithm>
#include <cstdio>
#include <cstring>

#include "objects.h"

using namespace softefa;

namespace {
bool prepared_for_fork = false;
}

ibv_device** ibv_get_device_list(int* count) {
  static Device devices[most_nics];
  auto** list = new ibv_device*[nic_count() + 1]();
  for (uint32_t nic = 0; nic < nic_count(); ++nic) {
    Device& device = devices[nic];
    device.nic = nic;
    std::snprintf(device.name, sizeof device.name, "efa_%u", nic);
    std::snprintf(device.ibdev_path, sizeof device.ibdev_path, "/sys/class/infiniband/efa_%u", nic);
    list[nic] = &device;
  }
  if (count != nullptr) *count = static_cast<int>(nic_count());
  return list;
}

void ibv_free_device_list(ibv_device** list) { delete[] list; }

const char* ibv_get_device_name(ibv_device* device) { return device->name; }

ibv_fork_status ibv_is_fork_initialized() {
  if (setting("SOFTEFA_OLD_KERNEL", 0, 0, 1) == 0) return IBV_FORK_UNNEEDED;
  return prepared_for_fork ? IBV_FORK_ENABLED : IBV_FORK_DISABLED;
}

int ibv_fork_init() {
  prepared_for_fork = true;
  return 0;
}

// The context is not an extended one, so the inline verbs refuse datagram queue pairs.
ibv_context* ibv_open_device(ibv_device* device) {
  auto* context = new ibv_context{.device = device};
  context->ops.post_send = post_sends;
  context->ops.post_recv = post_receives;
  return context;
}

int ibv_close_device(ibv_context* context) {
  delete context;
  return 0;
}

int ibv_query_device(ibv_context* /*context*/, ibv_device_attr* attributes) {
  *attributes = {.max_mr_size = uint64_t{96} << 30,
                 .vendor_id = 0x1d0f,
                 .vendor_part_id = machine().part,
                 .max_qp = most_queues,
                 .max_sge_rd = 1,
                 .max_cq = most_queues,
                 .max_cqe = completion_depth,
                 .max_mr = most_keys,
                 .max_pd = 256,
                 .max_ah = most_handles,
                 .phys_port_cnt = 1};
  return 0;
}

int efadv_query_device(ibv_context* /*context*/, EfaDeviceAttributes* attributes, uint32_t size) {
  const EfaDeviceAttributes ours{.send_depth = send_depth,
                                 .receive_depth = receive_depth,
                                 .send_pieces = send_pieces,
                                 .receive_pieces = receive_pieces,
                                 .inline_size = inline_size,
                                 .capabilities = machine().capabilities,
                                 .largest_rdma = largest_rdma};
  std::memset(attributes, 0, size);
  std::memcpy(attributes, &ours, std::min<size_t>(size, sizeof ours));
  return 0;
}

// The inline caller passes a whole `ibv_port_attr`, which it has cleared.
int ibv_query_port(ibv_context* /*context*/, uint8_t /*port*/, _compat_ibv_port_attr* old) {
  constexpr uint8_t four_lanes = 2, lane_of_25 = 32, lane_of_50 = 64;
  auto& attributes = *reinterpret_cast<ibv_port_attr*>(old);
  attributes.state = IBV_PORT_ACTIVE;
  attributes.max_mtu = attributes.active_mtu = IBV_MTU_4096;
  attributes.max_msg_sz = largest_send;
  attributes.active_width = four_lanes;
  attributes.active_speed = machine().gigabits == 200 ? lane_of_50 : lane_of_25;
  return 0;
}

// No two processes share a GID, or the provider would join them by shared memory.
int ibv_query_gid(ibv_context* context, uint8_t /*port*/, int /*index*/, ibv_gid* gid) {
  const Lock lock;
  *gid = gid_of(own_port(nic_of(context)));
  return 0;
}

// Without the hardware's rings, the provider leaves its direct data path and calls the verbs.
int efadv_query_cq(ibv_cq*, void*, uint32_t) { return EOPNOTSUPP; }
int efadv_query_qp_wqs(ibv_qp*, void*, void*, uint32_t) { return EOPNOTSUPP; }
int efadv_query_mr(ibv_mr*, void*, uint32_t) { return EOPNOTSUPP; }
