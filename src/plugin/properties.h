// What NCCL is told about a device, in any version's struct.
#pragma once

#include <algorithm>

#include "plugin/guard.h"
#include "plugin/lifetime.h"
#include "weft/abi/net.h"
#include "wire/agreement.h"

namespace weft {

inline int pointer_support(const GpuAbilities& gpu) {
  return abi::ptr_host | (gpu.by_address ? abi::ptr_cuda : 0) | (gpu.dmabuf ? abi::ptr_dmabuf : 0);
}

template <int V>
abi::Properties<V> properties_of(int device) {
  const Listing& listing = engine().listing(device);
  const Settings& settings = engine().settings();
  const Nic& nic = listing.plan.rails.front();

  abi::Properties<V> out{};
  out.name = listing.name.c_str();
  out.pciPath = nic.place.pci_path.empty() ? nullptr : nic.place.pci_path.c_str();
  // NCCL gives devices with equal guid and port one bandwidth budget between them.
  for (const Nic& rail : listing.plan.rails) out.guid = out.guid * 31 + rail.guid;
  out.port = nic.place.port;
  out.ptrSupport = pointer_support(nic.gpu);
  out.speed = static_cast<int>(listing.plan.megabits_per_second(settings));
  out.latency = nic.latency;
  out.maxComms = 1 << 20;
  out.maxRecvs = max_group;
  // A registration serves one range, one device and one direction.
  if constexpr (V >= 8) out.regIsGlobal = 0;
  if constexpr (V >= 9) {
    out.forceFlush = nic.gpu.force_flush;
    out.vProps.ndevs = std::min(listing.members.size(), std::size(out.vProps.devs));
    std::copy_n(listing.members.begin(), out.vProps.ndevs, out.vProps.devs);
    out.maxP2pBytes = out.maxCollBytes = largest_message(largest_transfer(listing.plan.rails));
  }
  if constexpr (V >= 11) out.maxMultiRequestSize = 1;
  if constexpr (V >= 12) {
    out.railId = static_cast<int16_t>(listing.plan.rail_id);
    out.planeId = -1;
  }
  return out;
}

// The calls of the network and CollNet tables that describe and fuse devices.
template <int V>
Status get_net_properties(int device, abi::Properties<V>* properties) {
  return guarded("getProperties",
                 [&] { required(properties, "struct") = properties_of<V>(device); });
}

template <int V>
Status make_vdevice(int* device, abi::VDeviceProps<V>* members) {
  return guarded("makeVDevice", [&] {
    const int count = required(members, "list of devices").ndevs;
    if (count < 1 || count > std::ssize(members->devs)) {
      throw Error(Status::invalid_argument, "{} devices cannot be fused", count);
    }
    required(device, "device") = engine().fuse(std::span(members->devs, count));
  });
}

}  // namespace weft
