#include "host/sysfs.h"

#include <cctype>

#include "base/text.h"
#include "host/files.h"

namespace weft {
namespace {

// The PCI function that `path` is, or is below: virtio puts a device of its own in between.
NicPlace place_of_path(const std::string& path) {
  NicPlace place;
  std::string prefix;
  for (const std::string& name : fields(resolve_path(path), "/")) {
    prefix += "/" + name;
    if (parse_bus_id(name) != name) continue;
    place.bus_id = name;
    place.pci_path = prefix;
  }
  if (!place.pci_path.empty()) {
    place.numa_node = leading_number<int>(read_line(place.pci_path + "/numa_node")).value_or(-1);
  }
  return place;
}

NicPlace place_of_interface(const std::string& directory) {
  NicPlace place = place_of_path(directory + "/device");
  // A bond or a VLAN is where the first interface under it is.
  for (const std::string& entry : list_directory(directory)) {
    if (place.pci_path.empty() && entry.starts_with("lower_")) {
      place = place_of_interface(format("{}/{}", directory, entry));
    }
  }
  // An unknown speed reads as -1, or on old kernels as that in 32 bits without a sign.
  const int speed = leading_number<int>(read_line(directory + "/speed")).value_or(0);
  if (speed > 0) place.megabits_per_second = speed;
  place.port = leading_number<int>(read_line(directory + "/dev_port")).value_or(0);
  return place;
}

NicPlace place_of_rdma_device(const std::string& directory) {
  NicPlace place = place_of_path(directory + "/device");
  const std::string rate = read_line(directory + "/ports/1/rate");  // "100 Gb/sec (4X EDR)"
  place.megabits_per_second = 1000 * leading_number<uint64_t>(rate).value_or(0);
  return place;
}

}  // namespace

std::string bus_id_text(unsigned domain, unsigned bus, unsigned device, unsigned function) {
  return format("{:04x}:{:02x}:{:02x}.{:x}", domain, bus, device, function);
}

std::optional<std::string> parse_bus_id(std::string_view text) {
  const std::vector<std::string> parts = fields(text, ":.");
  std::string punctuation(text);
  std::erase_if(punctuation, [](unsigned char c) { return std::isxdigit(c) != 0; });
  if (parts.size() != 4 || punctuation != "::.") return {};
  const auto number = [&](size_t i) {
    return leading_number<uint32_t>(parts[i], 16).value_or(~0U);
  };
  if (number(0) == ~0U || number(1) > 0xff || number(2) > 0x1f || number(3) > 7) return {};
  return bus_id_text(number(0), number(1), number(2), number(3));
}

NicPlace place_of_nic(const std::string& name) {
  const std::string interface = resolve_path("/sys/class/net/" + name);
  if (!interface.empty()) return place_of_interface(interface);
  return place_of_rdma_device("/sys/class/infiniband/" + name);
}

NicPlace place_of_pci_device(const std::string& bus_id) {
  const std::string directory = "/sys/bus/pci/devices/" + bus_id;
  for (const char* kind : {"/infiniband", "/net"}) {
    const std::vector<std::string> names = list_directory(directory + kind);
    if (!names.empty()) return place_of_nic(names.front());
  }
  NicPlace place = place_of_path(directory);
  place.bus_id = bus_id;
  return place;
}

unsigned function_on_card(const std::string& name) {
  const std::string guid = read_line("/sys/class/infiniband/" + name + "/node_guid");
  return leading_number<unsigned>(guid.substr(guid.rfind(':') + 1), 16).value_or(0) & 0xff;
}

std::optional<unsigned> link_width(const std::string& bus_id) {
  const auto width =
      leading_number<unsigned>(read_line("/sys/bus/pci/devices/" + bus_id + "/current_link_width"));
  return width >= 1U && width <= 32U ? width : std::nullopt;  // virtual devices give 0 or 255
}

}  // namespace weft
