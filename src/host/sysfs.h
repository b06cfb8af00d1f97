// What sysfs says about a NIC.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace weft {

struct NicPlace {
  std::string bus_id;    // empty if the NIC is not on PCI
  std::string pci_path;  // resolved, ending in the bus id; empty if sysfs lacks it
  int numa_node = -1;
  uint64_t megabits_per_second = 0;  // 0 when unknown
  int port = 0;                      // among the ports of its card
};

// A PCI address as sysfs spells it.
std::string bus_id_text(unsigned domain, unsigned bus, unsigned device, unsigned function);
// The same, from any letter case and any width of domain.
std::optional<std::string> parse_bus_id(std::string_view text);

// `name` is a network interface or an RDMA device.
NicPlace place_of_nic(const std::string& name);
// `bus_id` is like 0000:10:1b.0.
NicPlace place_of_pci_device(const std::string& bus_id);

// Which of its card's functions an EFA device is: the low byte of its node GUID. 0 if unknown.
unsigned function_on_card(const std::string& name);

// The lanes of a device's or bridge's link, if sysfs knows.
std::optional<unsigned> link_width(const std::string& bus_id);

}  // namespace weft
