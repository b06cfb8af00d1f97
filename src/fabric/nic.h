// One NIC port as one provider offers it, and what it was found able to do.
#pragma once

#include <rdma/fabric.h>
#include <rdma/fi_domain.h>

#include <memory>
#include <optional>
#include <string>

#include "fabric/quirks.h"
#include "host/interfaces.h"
#include "host/sysfs.h"

namespace weft {

struct Abilities {
  bool write = false;           // the Write carrier
  bool tagged = false;          // the Tagged carrier
  bool prefers_tagged = false;  // where it has both
  size_t largest_send = 0;      // of an untagged message
  size_t largest_transfer = 0;  // of a chunk
};

// What the GPUDirect checks found. Only `ordered_128` can be true without `direct`.
struct GpuAbilities {
  bool direct = false;       // GPU memory can be registered, and the NIC reaches it
  bool by_address = false;   // one way to register it, as regMr does
  bool dmabuf = false;       // and the other, through a dma-buf descriptor
  bool force_flush = false;  // NCCL must flush even on GPUs where it would not
  bool ordered_128 = false;  // the endpoint can be asked to place each 128 bytes in order
  fi_hmem_iface interface = FI_HMEM_SYSTEM;

  bool operator==(const GpuAbilities&) const = default;
};

struct Nic {
  std::string name;
  std::string provider;  // as in Quirks::provider
  const Quirks* quirks = nullptr;
  std::shared_ptr<const fi_info> info;
  NicPlace place;
  std::optional<Interface> interface;  // for providers over IP
  uint64_t guid = 0;
  bool rdma = false;  // the NIC moves the bytes, and not sockets or shared memory
  Abilities can;
  GpuAbilities gpu;

  // Only then does the completion of a peer's write have a context: that of the receive it used up.
  bool writes_use_receives() const {
    return ((info->mode | info->rx_attr->mode) & FI_RX_CQ_DATA) != 0;
  }
  bool needs(int mr_mode) const { return (info->domain_attr->mr_mode & mr_mode) != 0; }
};

}  // namespace weft
