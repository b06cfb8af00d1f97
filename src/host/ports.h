// TCP ports to listen on.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string_view>
#include <utility>

namespace weft {

// The lowest and the highest, as WEFT_PORTS gives them.
using PortRange = std::pair<uint16_t, uint16_t>;

// Calls `listen` with each port of the range in turn, or once with 0 for the kernel's choice, until
// it says that the port was free. Throws if none was. `place` is where it listens, for the error.
void take_port(const std::optional<PortRange>& range, std::string_view place,
               const std::function<bool(uint16_t)>& listen);

}  // namespace weft
