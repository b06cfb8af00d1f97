// The process that carries packets between tunnel devices. It is a process, so that its CPU time is
// not its owner's, and so that its owner has no threads and may fork.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "host/descriptor.h"
#include "tools/wire/shape.h"

namespace weft {

// What has come through from one tunnel. A packet holds up to 64 KiB, as with segmentation offload.
struct WireTraffic {
  uint64_t packets = 0;
  uint64_t bytes = 0;       // with the headers
  uint64_t bulk_flows = 0;  // that have sent 1 MiB or more
};

class Relay {
 public:
  struct Route {
    size_t tunnel;
    uint64_t flow_key;
  };
  // Says where a packet from `tunnel` goes. A packet that has no route is dropped.
  using Router =
      std::function<std::optional<Route>(size_t tunnel, std::span<const std::byte> packet)>;

  // Each tunnel, from `open_tunnel`, gets a thread and a Port of this shape. `cpus` has a CPU for
  // each thread, or is empty. The relay ends with the calling thread at the latest, and the tunnels
  // vanish with it.
  Relay(std::vector<Descriptor> tunnels, const Router& router, const WireShape& shape,
        const std::vector<int>& cpus = {});
  Relay(const Relay&) = delete;
  ~Relay();

  // Forked processes may call these too.
  WireTraffic traffic(size_t tunnel) const;
  void hold(size_t tunnel, bool held);
  // A thread that has its own CPU then polls between packets, which keeps short delays exact.
  void spin(bool spinning);

 private:
  struct Shared;
  class Carrier;

  const size_t count_;
  Shared* shared_;  // one for each tunnel, in memory that both processes see
  pid_t pid_;
};

}  // namespace weft
