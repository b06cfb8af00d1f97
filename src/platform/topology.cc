#include "platform/topology.h"

#include <hwloc.h>

#include <algorithm>
#include <cerrno>
#include <memory>
#include <optional>

#include "base/log.h"
#include "base/status.h"
#include "host/environment.h"
#include "host/files.h"
#include "host/sysfs.h"

namespace weft {
namespace {

using Hwloc = std::unique_ptr<hwloc_topology, decltype(&hwloc_topology_destroy)>;

constexpr const char* xml_variable = "HWLOC_XMLFILE";
constexpr size_t largest_xml = 32 << 20;

Hwloc start_hwloc() {
  hwloc_topology_t handle = nullptr;
  if (hwloc_topology_init(&handle) != 0) {
    throw Error(Status::system_error, "hwloc does not start: {}", errno_text(errno));
  }
  Hwloc owner(handle, hwloc_topology_destroy);
  // Sysfs has all that we need. The x86 back end would move this thread from CPU to CPU.
  for (const char* name : {"x86", "pci"}) {
    hwloc_topology_set_components(handle, HWLOC_TOPOLOGY_COMPONENTS_FLAG_BLACKLIST, name);
  }
  hwloc_topology_set_flags(handle, HWLOC_TOPOLOGY_FLAG_INCLUDE_DISALLOWED);
  hwloc_topology_set_cache_types_filter(handle, HWLOC_TYPE_FILTER_KEEP_NONE);
  hwloc_topology_set_type_filter(handle, HWLOC_OBJ_BRIDGE, HWLOC_TYPE_FILTER_KEEP_ALL);
  hwloc_topology_set_type_filter(handle, HWLOC_OBJ_PCI_DEVICE, HWLOC_TYPE_FILTER_KEEP_ALL);
  return owner;
}

Hwloc load_machine() {
  Hwloc hwloc = start_hwloc();
  if (hwloc_topology_load(hwloc.get()) != 0) {
    throw Error(Status::system_error, "hwloc cannot read the topology: {}", errno_text(errno));
  }
  return hwloc;
}

Hwloc load_xml(const std::string& file) {
  // hwloc would read without a limit, and give no cause. Only by name does it take a gzip file.
  if (read_input(file, largest_xml).empty()) throw Error(Status::invalid_usage, "it is empty");
  Hwloc hwloc = start_hwloc();
  if (hwloc_topology_set_xml(hwloc.get(), file.c_str()) != 0 ||
      hwloc_topology_load(hwloc.get()) != 0) {
    throw Error(
        Status::invalid_usage,
        "it is not a whole topology that this hwloc can read; HWLOC_XML_VERBOSE=1 says more");
  }
  return hwloc;
}

// hwloc has no way to ignore the variable, so the variable is empty while hwloc loads.
Hwloc load_machine_instead_of(const std::string& file) {
  exchange_variable(xml_variable, file, "");
  try {
    Hwloc hwloc = load_machine();
    exchange_variable(xml_variable, "", file);
    return hwloc;
  } catch (const Error&) {
    exchange_variable(xml_variable, "", file);
    throw;
  }
}

Hwloc load_hwloc(std::string& xml_refusal) {
  const std::string file(variable(xml_variable));
  if (file.empty()) return load_machine();
  try {
    return load_xml(file);
  } catch (const Error& error) {
    xml_refusal = format("{}={} is ignored: {}", xml_variable, printable(file), error.what());
  }
  log::warn("{}", xml_refusal);
  return load_machine_instead_of(file);
}

using PciAttributes = hwloc_obj_attr_u::hwloc_pcidev_attr_s;

std::string bus_id_of(const PciAttributes& pci) {
  return bus_id_text(pci.domain, pci.bus, pci.dev, pci.func);
}

std::optional<PciDevice::Kind> kind_of(const PciAttributes& pci) {
  constexpr unsigned network = 0x02, display = 0x03, accelerator = 0x12, infiniband = 0x0c06;
  constexpr unsigned nvidia = 0x10de, amd = 0x1002;
  const unsigned base_class = pci.class_id >> 8;
  if (base_class == network || pci.class_id == infiniband) return PciDevice::Kind::nic;
  if ((base_class == display || base_class == accelerator) &&
      (pci.vendor_id == nvidia || pci.vendor_id == amd)) {
    return PciDevice::Kind::gpu;
  }
  return {};
}

// A switch is two bridges: a downstream port, and above it the upstream port that names it.
std::vector<std::string> switches_above(const hwloc_obj& device) {
  std::vector<std::string> switches;
  bool upstream = false;
  for (const hwloc_obj* above = device.parent;
       above->type == HWLOC_OBJ_BRIDGE && above->attr->bridge.upstream_type == HWLOC_OBJ_BRIDGE_PCI;
       above = above->parent, upstream = !upstream) {
    if (upstream) switches.insert(switches.begin(), bus_id_of(above->attr->bridge.upstream.pci));
  }
  return switches;
}

// A socket may have further nodes without CPUs, such as a GPU's memory. Those are numbered later.
int numa_node_of(hwloc_topology_t hwloc, hwloc_obj_t device) {
  const hwloc_obj& holder = *hwloc_get_non_io_ancestor_obj(hwloc, device);
  const bool unknown = holder.type == HWLOC_OBJ_MACHINE && hwloc_bitmap_weight(holder.nodeset) > 1;
  return unknown ? -1 : hwloc_bitmap_first(holder.nodeset);
}

}  // namespace

const PciDevice* Topology::find(const std::string& bus_id) const {
  const auto found = devices.find(bus_id);
  return found == devices.end() ? nullptr : &found->second;
}

void Topology::include(PciDevice::Kind kind, const std::string& bus_id) {
  if (!bus_id.empty()) devices.try_emplace(bus_id, PciDevice{.kind = kind, .bus_id = bus_id});
}

Topology read_topology() {
  Topology topology;
  const Hwloc hwloc = load_hwloc(topology.xml_refusal);
  const char* name = hwloc_obj_get_info_by_name(hwloc_get_root_obj(hwloc.get()), "DMIProductName");
  if (name != nullptr) topology.machine = printable(name);
  for (hwloc_obj_t it = nullptr; (it = hwloc_get_next_pcidev(hwloc.get(), it)) != nullptr;) {
    const PciAttributes& pci = it->attr->pcidev;
    const std::optional<PciDevice::Kind> kind = kind_of(pci);
    if (!kind) continue;
    topology.devices[bus_id_of(pci)] = {.kind = *kind,
                                        .bus_id = bus_id_of(pci),
                                        .model = uint32_t{pci.vendor_id} << 16 | pci.device_id,
                                        .numa_node = numa_node_of(hwloc.get(), it),
                                        .switches = switches_above(*it)};
  }
  return topology;
}

std::string_view distance(const PciDevice& one, const PciDevice& other) {
  if (!one.switches.empty() && !other.switches.empty()) {
    if (one.switches == other.switches) return "PIX";
    if (one.switches.front() == other.switches.front()) return "PXB";
  }
  return one.numa_node == other.numa_node ? "PHB" : "SYS";
}

TopologyTree tree_of(const std::vector<const PciDevice*>& devices) {
  TopologyTree tree;
  for (const PciDevice* device : devices) {
    std::vector<TopologyNode>* level = &tree[device->numa_node];
    for (const std::string& id : device->switches) {
      const auto found = std::ranges::find(*level, id, &TopologyNode::bus_id);
      level = &(found != level->end() ? *found : level->emplace_back(TopologyNode{id})).children;
    }
    level->push_back({device->bus_id, device});
  }
  return tree;
}

}  // namespace weft
