#include "platform/grouping.h"

#include <algorithm>
#include <set>

#include "base/rounding.h"

namespace weft {
namespace {

// NICs that serve the same GPUs.
struct Neighbours {
  std::string home;  // the lowest switch that they share with a GPU; empty for a NIC with none
  size_t gpus = 0;
  std::vector<std::string> nics;
};

Neighbours home_of(const Topology& topology, const PciDevice& nic) {
  for (auto above = nic.switches.rbegin(); above != nic.switches.rend(); ++above) {
    const size_t gpus = std::ranges::count_if(topology.devices, [&](const auto& entry) {
      const PciDevice& device = entry.second;
      return device.kind == PciDevice::Kind::gpu && std::ranges::count(device.switches, *above) > 0;
    });
    if (gpus > 0) return {*above, gpus};
  }
  return {};
}

std::vector<Neighbours> neighbourhoods(const Topology& topology,
                                       const std::vector<std::string>& bus_ids) {
  std::set<uint32_t> models;
  for (const std::string& bus_id : bus_ids) {
    if (const PciDevice* nic = topology.find(bus_id)) models.insert(nic->model);
  }
  std::vector<Neighbours> all;
  for (const auto& [bus_id, device] : topology.devices) {
    if (device.kind != PciDevice::Kind::nic || !models.contains(device.model)) continue;
    const Neighbours own = home_of(topology, device);
    const auto known =
        own.home.empty() ? all.end() : std::ranges::find(all, own.home, &Neighbours::home);
    (known != all.end() ? *known : all.emplace_back(own)).nics.push_back(bus_id);
  }
  return all;
}

void add(std::vector<NicGroup>& groups, size_t member, int rail_id, size_t most_members) {
  if (groups.empty() || groups.back().rail_id != rail_id ||
      groups.back().members.size() >= most_members) {
    groups.push_back({{}, rail_id});
  }
  groups.back().members.push_back(member);
}

std::vector<NicGroup> by_topology(const Topology& topology,
                                  const std::vector<std::string>& bus_ids) {
  std::vector<NicGroup> groups;
  int first_rail_id = 0;
  for (const auto& [home, gpus, nics] : neighbourhoods(topology, bus_ids)) {
    const size_t parts = std::max(std::min(gpus, nics.size()), divide_up(nics.size(), max_rails));
    for (size_t position = 0; position < nics.size(); ++position) {
      const int rail_id = first_rail_id + static_cast<int>(position * parts / nics.size());
      for (size_t i = 0; i < bus_ids.size(); ++i) {  // one PCI function may have several ports
        if (bus_ids[i] == nics[position]) add(groups, i, rail_id, home.empty() ? 1 : max_rails);
      }
    }
    first_rail_id += static_cast<int>(parts);
  }
  for (size_t i = 0; i < bus_ids.size(); ++i) {
    const PciDevice* device = topology.find(bus_ids[i]);
    if (device == nullptr || device->kind != PciDevice::Kind::nic) add(groups, i, -1, 1);
  }
  return groups;
}

}  // namespace

std::vector<NicGroup> group_nics(const Topology& topology, const std::vector<std::string>& bus_ids,
                                 std::optional<size_t> rails) {
  std::vector<NicGroup> natural = by_topology(topology, bus_ids);
  if (!rails) return natural;
  std::vector<NicGroup> forced;
  for (const NicGroup& group : natural) {
    for (const size_t member : group.members) {
      if (forced.empty() || forced.back().members.size() == *rails) {
        forced.push_back({{}, group.rail_id < 0 ? -1 : static_cast<int>(forced.size())});
      }
      forced.back().members.push_back(member);
    }
  }
  return forced;
}

bool shares_switch_with_gpu(const Topology& topology, const std::string& bus_id) {
  const PciDevice* nic = topology.find(bus_id);
  return nic != nullptr && home_of(topology, *nic).gpus > 0;
}

}  // namespace weft
