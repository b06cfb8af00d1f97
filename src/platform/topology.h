// Where the GPUs and NICs sit on the PCI tree.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace weft {

struct PciDevice {
  enum class Kind { gpu, nic };
  static constexpr uint32_t unknown_model = 0;  // neither hwloc nor a profile has the device

  Kind kind = Kind::nic;
  std::string bus_id;
  uint32_t model = unknown_model;  // equal in devices that can stand for one another
  int numa_node = -1;
  std::vector<std::string> switches;  // from the CPU down, each by the bus id of its upstream port
  bool present = true;                // false if it is missing here, or outside this container
};

struct Topology {
  std::string machine;                       // its DMI product name
  std::string profile;                       // the file that corrected the tree, if any
  int pcie_generation = 0;                   // of every link, if the profile says
  std::map<std::string, PciDevice> devices;  // by bus id
  std::string xml_refusal;                   // why HWLOC_XMLFILE was not followed, if it was not

  const PciDevice* find(const std::string& bus_id) const;
  // Adds a device that a driver knows of, where hwloc saw none.
  void include(PciDevice::Kind kind, const std::string& bus_id);
};

// Every GPU and NIC that hwloc sees, whether or not this process may use it. If HWLOC_XMLFILE
// cannot be read, this logs a warning and describes the real machine.
Topology read_topology();

// In NCCL's words: PIX (one switch between them), PXB (several), PHB (a CPU) or SYS (two CPUs).
std::string_view distance(const PciDevice& one, const PciDevice& other);

struct TopologyNode {
  std::string bus_id;
  const PciDevice* device = nullptr;  // null for a switch
  std::vector<TopologyNode> children;
};

// What hangs from each NUMA node.
using TopologyTree = std::map<int, std::vector<TopologyNode>>;
TopologyTree tree_of(const std::vector<const PciDevice*>& devices);

}  // namespace weft
