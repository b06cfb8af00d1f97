// One NIC port as one provider offers it, and what it was found able to do.
#pragma once

#include <rdma/fabric.h>
#include <rdma/fi_domain.h>

#include <memory>
#include <optional>
#include <string>

#include "base/settings.h"
#include "fabric/quirks.h"
#include "host/interfaces.h"
#include "host/ports.h"
#include "host/sysfs.h"

namespace weft {

struct Abilities {
  bool write = false;           // the Write carrier
  bool tagged = false;          // the Tagged carrier
  bool prefers_tagged = false;  // where it has both
  bool emulated_write = false;  // the provider makes its writes of sends
  size_t largest_send = 0;      // of an untagged message
  size_t largest_transfer = 0;  // of a chunk
};

// What the GPUDirect checks found. Only the two on order can be true without `direct`.
struct GpuAbilities {
  bool direct = false;         // GPU memory can be registered, and the NIC reaches it
  bool by_address = false;     // one way to register it, as regMr does
  bool dmabuf = false;         // and the other, through a dma-buf descriptor
  bool copies = false;         // the NIC can read host memory into it, and that is worth while
  bool force_flush = false;    // NCCL must flush even on GPUs where it would not
  bool ordered_128 = false;    // a write places each aligned 128 bytes in order
  bool ask_for_order = false;  // but only if its endpoint has asked for that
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
  std::optional<PortRange> ports;      // on which they may listen
  uint64_t guid = 0;                   // no other card in the job has it
  float latency = 0;                   // of one hop, in microseconds, as NCCL is told
  bool rdma = false;                   // the NIC moves the bytes, and not sockets or shared memory
  Abilities can;
  GpuAbilities gpu;
  // Where `interface` has IPv4, the same NIC under its IPv6 address. It only listens and dials.
  std::shared_ptr<const Nic> in_ipv6;

  const Nic& facing(const IpAddress& peer) const {
    return in_ipv6 && peer.needs_ipv6() ? *in_ipv6 : *this;
  }
  // Only then does the completion of a peer's write have a context: that of the receive it used up.
  bool writes_use_receives() const {
    return ((info->mode | info->rx_attr->mode) & FI_RX_CQ_DATA) != 0;
  }
  bool needs(int mr_mode) const { return (info->domain_attr->mr_mode & mr_mode) != 0; }
};

// Whether the CPU has all bytes in hand on their way, and so can compress and encrypt them.
inline bool can_pack(const Nic& nic) { return nic.quirks->connected; }

// Whether bulk data will cross this NIC on the Write carrier.
inline bool uses_write(const Nic& nic, const Settings& settings) {
  if (!nic.can.write || !nic.can.tagged) return nic.can.write;
  return settings.carrier == CarrierChoice::automatic ? !nic.can.prefers_tagged
                                                      : settings.carrier == CarrierChoice::write;
}

}  // namespace weft
