#include "host/ports.h"

#include "base/random.h"
#include "host/files.h"

namespace weft {
namespace {

PortRange ephemeral_ports() {
  auto ends = fields(read_line("/proc/sys/net/ipv4/ip_local_port_range"), " \t");
  ends.resize(2);
  return {leading_number<uint16_t>(ends[0]).value_or(32768),
          leading_number<uint16_t>(ends[1]).value_or(60999)};
}

}  // namespace

unsigned port_count(const std::optional<PortRange>& range) {
  const auto [lowest, highest] = range ? *range : ephemeral_ports();
  return highest - lowest + 1;
}

void take_port(const std::optional<PortRange>& range, std::string_view place,
               const std::function<bool(uint16_t)>& listen) {
  if (!range) {
    if (listen(0)) return;
    const auto [lowest, highest] = ephemeral_ports();
    throw Error(Status::system_error,
                "No port is free on {}: net.ipv4.ip_local_port_range has only {} to {}, and a rank "
                "needs up to three for each peer; widen it",
                place, lowest, highest);
  }
  // The ranks of a host start at different places, so that they do not try the same ports.
  const unsigned count = port_count(range);
  const unsigned start = random_token() % count;
  for (unsigned i = 0; i < count; ++i) {
    if (listen(range->first + (start + i) % count)) return;
  }
  throw Error(Status::system_error,
              "No port is free on {}: WEFT_PORTS={}-{} has {}, and each rank needs one for each "
              "device and, on TCP, one more for each peer; widen it",
              place, range->first, range->second, count);
}

}  // namespace weft
