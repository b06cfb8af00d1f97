#include "platform/nccl_xml.h"

#include <algorithm>
#include <set>

#include "base/text.h"
#include "host/sysfs.h"
#include "platform/profile.h"

namespace weft {
namespace {

constexpr unsigned usual_width = 16;

// For each first rail and each switch above it, how many links work side by side at that height.
using LinkCounts = std::map<std::string, size_t>;

// The device, then the switches on the way to the CPU.
std::vector<std::string> way_up(const PciDevice& device) {
  std::vector<std::string> way = {device.bus_id};
  way.insert(way.end(), device.switches.rbegin(), device.switches.rend());
  return way;
}

void count_links(const Topology& topology, const std::vector<std::string>& rails,
                 LinkCounts& counts) {
  std::vector<std::vector<std::string>> ways;
  for (const std::string& bus_id : rails) {
    if (const PciDevice* rail = topology.find(bus_id)) ways.push_back(way_up(*rail));
  }
  for (size_t height = 0; height < ways.front().size(); ++height) {
    std::set<std::string> links;
    for (const auto& way : ways) links.insert(way[std::min(height, way.size() - 1)]);
    size_t& count = counts[ways.front()[height]];
    count = std::max(count, links.size());
  }
}

std::string attributes(const Topology& topology, const TopologyNode& node,
                       const LinkCounts& counts) {
  std::string text = format("busid=\"{}\"", node.bus_id);
  if (node.device == nullptr) text += " class=\"0x060400\"";
  const bool made_up = is_profile_switch(node.bus_id);
  if (made_up || topology.pcie_generation != 0) {
    text += format(" link_speed=\"{}.0 GT/s PCIe\"", 1 << std::max(topology.pcie_generation, 3));
  }
  const size_t links = counts.contains(node.bus_id) ? counts.at(node.bus_id) : 1;
  if (made_up || links > 1) {
    text += format(" link_width=\"{}\"", links * link_width(node.bus_id).value_or(usual_width));
  }
  return text;
}

std::string elements(const Topology& topology, const std::vector<TopologyNode>& nodes,
                     const LinkCounts& counts, const std::string& indent) {
  std::string text;
  for (const TopologyNode& node : nodes) {
    text += format("{}<pci {}", indent, attributes(topology, node, counts));
    text += node.children.empty()
                ? "/>\n"
                : format(">\n{}{}</pci>\n",
                         elements(topology, node.children, counts, indent + "  "), indent);
  }
  return text;
}

}  // namespace

std::string nccl_xml(const Topology& topology,
                     const std::vector<std::vector<std::string>>& devices) {
  LinkCounts counts;
  for (const std::vector<std::string>& rails : devices) {
    if (topology.find(rails.front()) != nullptr) count_links(topology, rails, counts);
  }
  std::vector<const PciDevice*> shown;
  for (const auto& [bus_id, device] : topology.devices) {
    if (device.kind == PciDevice::Kind::gpu ? device.present : counts.contains(bus_id)) {
      shown.push_back(&device);
    }
  }
  std::string text = "<system version=\"1\">\n";
  for (const auto& [numa_node, nodes] : tree_of(shown)) {
    text += format("  <cpu numaid=\"{}\">\n{}  </cpu>\n", numa_node,
                   elements(topology, nodes, counts, "    "));
  }
  return text + "</system>\n";
}

}  // namespace weft
