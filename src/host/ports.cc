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

void take_port(const std::optional<PortRange>& range, std::string_view place,
               const std::function<bool(uint16_t)>& listen) {
  if (!range) {
    if (listen(0)) return;
    const auto [lowest, highest] = ephemeral_ports();
    throw Error(Status::system_error,
                "No port is free on {}: net.ipv4.ip_local_port_range has only {} to {}; widen it",
                place, lowest, highest);
  }
  // The ranks of a host start at different places, so that they do not try the same ports.
  const unsigned count = range->second - range->first + 1;
  const unsigned start = random_token() % count;
  for (unsigned i = 0; i < count; ++i) {
    if (listen(range->first + (start + i) % count)) return;
  }
  throw Error(Status::system_error,
              "No port is free on {}: WEFT_PORTS={}-{} has {}, and each rank needs one for each "
              "IP interface and, on TCP, one more for each rail; widen it",
              place, range->first, range->second, count);
}

}  // namespace weft
