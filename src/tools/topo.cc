// `weft topo`: the GPUs and NICs as a tree, with their distances, or as NCCL's XML.
#include <algorithm>

#include "base/log.h"
#include "fabric/inventory.h"
#include "tools/command.h"
#include "tools/output.h"

namespace weft {
namespace {

struct TopoOptions {
  bool xml = false;
  std::string profile;
};

struct Branch {
  std::string label;
  std::vector<Branch> children;
};

std::string gpu_name(const Inventory& inventory, const std::string& bus_id) {
  const auto gpu = std::ranges::find(inventory.gpus, bus_id, &Gpu::bus_id);
  return gpu == inventory.gpus.end() ? "" : format("GPU {}", gpu->ordinal);
}

// One for each port that is in use. An empty `bus_id` asks for the NICs that are not on PCI.
std::vector<Branch> nic_leaves(const Inventory& inventory, const std::string& bus_id) {
  std::vector<Branch> leaves;
  for (size_t number = 0; number < inventory.devices.size(); ++number) {
    const DevicePlan& device = inventory.devices[number];
    const std::string rail = device.rail_id < 0 ? "" : format(", rail id {}", device.rail_id);
    for (const Nic& nic : device.rails) {
      if (nic.place.bus_id != bus_id) continue;
      leaves.push_back({format("NIC {}{}{} (device {}{})", nic.name, bus_id.empty() ? "" : " at ",
                               bus_id, number, rail)});
    }
  }
  return leaves;
}

std::string gpu_label(const Inventory& inventory, const std::string& bus_id) {
  const auto gpu = std::ranges::find(inventory.gpus, bus_id, &Gpu::bus_id);
  if (gpu == inventory.gpus.end()) return format("GPU at {} (not visible to this process)", bus_id);
  return format("GPU {} at {} ({})", gpu->ordinal, bus_id, gpu->name);
}

std::vector<Branch> branches_of(const Inventory& inventory,
                                const std::vector<TopologyNode>& nodes) {
  std::vector<Branch> branches;
  for (const auto& [bus_id, device, children] : nodes) {
    if (device == nullptr) {
      branches.push_back({is_profile_switch(bus_id) ? "switch" : "switch at " + bus_id,
                          branches_of(inventory, children)});
    } else if (device->kind == PciDevice::Kind::gpu) {
      branches.push_back({gpu_label(inventory, bus_id)});
    } else {
      std::ranges::move(nic_leaves(inventory, bus_id), std::back_inserter(branches));
    }
  }
  return branches;
}

void draw(const std::vector<Branch>& branches, const std::string& indent) {
  for (const Branch& branch : branches) {
    const bool last = &branch == &branches.back();
    print("{}{}{}", indent, last ? "`- " : "|- ", branch.label);
    draw(branch.children, indent + (last ? "   " : "|  "));
  }
}

void print_tree(const Inventory& inventory) {
  const Topology& topology = inventory.topology;
  std::vector<const PciDevice*> shown;
  for (const auto& [bus_id, device] : topology.devices) {
    const bool gpu = device.kind == PciDevice::Kind::gpu;
    if (gpu ? device.present : !nic_leaves(inventory, bus_id).empty()) shown.push_back(&device);
  }
  std::vector<Branch> branches;
  for (const auto& [node, children] : tree_of(shown)) {
    branches.push_back({node < 0 ? "unknown NUMA node" : format("NUMA node {}", node),
                        branches_of(inventory, children)});
  }
  if (std::vector<Branch> others = nic_leaves(inventory, ""); !others.empty()) {
    branches.push_back({"not on PCI", std::move(others)});
  }
  print("{}{}", topology.machine.empty() ? "This machine" : topology.machine,
        topology.profile.empty() ? "" : ", by " + topology.profile);
  draw(branches, "");
}

void print_distances(const Inventory& inventory) {
  const Topology& topology = inventory.topology;
  std::vector<Row> rows = {{""}};
  for (size_t number = 0; number < inventory.devices.size(); ++number) {
    rows.front().push_back(format("device {}", number));
  }
  for (const auto& [bus_id, gpu] : topology.devices) {
    if (gpu.kind != PciDevice::Kind::gpu || !gpu.present) continue;
    const std::string name = gpu_name(inventory, bus_id);
    Row& row = rows.emplace_back(Row{name.empty() ? bus_id : name});
    for (const DevicePlan& device : inventory.devices) {
      const PciDevice* nic = topology.find(device.rails.front().place.bus_id);
      row.emplace_back(nic != nullptr ? distance(gpu, *nic) : "-");
    }
  }
  if (rows.size() == 1) return;
  print("");
  print_table(rows);
  print("\nPIX: one switch apart. PXB: several switches. PHB: through a CPU. SYS: through two.");
}

int topo(const TopoOptions& options) {
  log::set_logger(log_to_stderr);
  TreeRequest tree{.always = true};
  if (!options.profile.empty()) tree.profile = read_profile(options.profile, Pipes::allow);
  const Inventory inventory = take_inventory(read_settings(), tree);
  if (options.xml) {
    print_text(inventory.nccl_xml());
  } else {
    print_tree(inventory);
    print_distances(inventory);
  }
  for (const std::string& problem : inventory.problems) complain(problem);
  return inventory.problems.empty() && inventory.topology.xml_refusal.empty() ? 0 : exit_failure;
}

}  // namespace

Command topo_command() {
  const auto options = std::make_shared<TopoOptions>();
  return {.name = "topo",
          .summary = "Draw the GPUs and NICs with their distances, or write NCCL's topology file",
          .examples = "weft topo\nweft topo --profile my.profile --xml > topology.xml",
          .options = {flag("--xml", "Print the topology for NCCL_TOPO_FILE", options->xml),
                      path_option("--profile", "FILE",
                                  "Use this machine profile, whatever the machine is called",
                                  options->profile)},
          .run = [options] { return topo(*options); }};
}

}  // namespace weft
