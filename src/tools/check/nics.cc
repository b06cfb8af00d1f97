#include "tools/check/nics.h"

#include <net/if.h>

#include <algorithm>

#include "base/settings_values.h"
#include "host/files.h"

namespace weft {
namespace {

// `directory` is an interface's, in sysfs. The kernel allows no cycle among lower interfaces.
bool has_hardware(const std::string& directory) {
  return std::ranges::any_of(list_directory(directory), [&](const std::string& entry) {
    return entry == "device" ||
           (entry.starts_with("lower_") && has_hardware(directory + '/' + entry));
  });
}

// Tunnels that carry IP, and dummies, do without ARP. A veth or a macvlan is neither: it is the
// port of a container.
bool is_bridge_or_tunnel(const std::string& directory) {
  for (const std::string& line : fields(read_file(directory + "/uevent").value_or(""), "\n")) {
    if (is_one_of(line, "DEVTYPE=bridge,DEVTYPE=vxlan,DEVTYPE=geneve")) return true;
  }
  const unsigned long flags = std::strtoul(read_line(directory + "/flags").c_str(), nullptr, 16);
  return (flags & IFF_NOARP) != 0 || read_file(directory + "/tun_flags");
}

}  // namespace

bool NicTraits::has_address_of(const NicTraits& other) const {
  return prefix_bits != 0 && other.prefix_bits != 0 && address == other.address;
}

bool NicTraits::is_neighbour_of(const NicTraits& other) const {
  const unsigned bits = std::min(prefix_bits, other.prefix_bits);
  return bits != 0 && address != other.address && address.shares_prefix(other.address, bits);
}

std::vector<NicTraits> traits_of(const std::vector<NetProperties>& devices) {
  const std::vector<Interface> interfaces = usable_interfaces();
  std::vector<NicTraits> all;
  for (const NetProperties& device : devices) {
    NicTraits& traits = all.emplace_back();
    const auto found = std::ranges::find(interfaces, device.name, &Interface::name);
    if (found == interfaces.end()) continue;
    const std::string directory = "/sys/class/net/" + device.name;
    traits = {found->address, found->prefix_bits,
              is_bridge_or_tunnel(directory) && !has_hardware(directory)};
  }
  return all;
}

}  // namespace weft
