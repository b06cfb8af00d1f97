#include "fabric/inventory.h"

#include <algorithm>
#include <functional>

#include "base/settings_values.h"
#include "base/status.h"
#include "fabric/discovery.h"
#include "fabric/variables.h"
#include "host/environment.h"
#include "host/job.h"
#include "platform/nccl_xml.h"

namespace weft {
namespace {

// Sysfs shows a container all of its host's GPUs. Those that a variable hides stay in the picture,
// because other ranks have them and NCCL before 2.22 places every rank's GPU from our description.
void hide_foreign_gpus(const std::vector<Gpu>& ours, Topology& topology) {
  for (const char* name : {"CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES"}) {
    if (!variable(name).empty()) return;
  }
  for (auto& [bus_id, device] : topology.devices) {
    if (device.kind != PciDevice::Kind::gpu || ours.empty()) continue;
    device.present = std::ranges::count(ours, bus_id, &Gpu::bus_id) != 0;
  }
}

// Weft still works without the tree, if not as well.
void read_tree(Inventory& inventory) {
  try {
    inventory.topology = read_topology();
  } catch (const Error& error) {
    inventory.problems.emplace_back(error.what());
  }
}

void complete_tree(const std::vector<Nic>& nics, const Profile* profile, Inventory& inventory) {
  Topology& topology = inventory.topology;
  for (const Gpu& gpu : inventory.gpus) topology.include(PciDevice::Kind::gpu, gpu.bus_id);
  for (const Nic& nic : nics) topology.include(PciDevice::Kind::nic, nic.place.bus_id);
  try {
    if (profile != nullptr) apply_profile(*profile, topology);
  } catch (const Error& error) {
    inventory.problems.emplace_back(error.what());
  }
  hide_foreign_gpus(inventory.gpus, topology);
}

// libfabric's variables were set before the provider was known, so those stay as they were.
void revise_defaults(Defaults revised, Defaults& defaults) {
  const auto is_libfabrics = [](const auto& entry) { return is_libfabric_variable(entry.first); };
  std::erase_if(defaults, std::not_fn(is_libfabrics));
  std::erase_if(revised, is_libfabrics);
  defaults.merge(revised);
}

// The user's own settings win.
void describe_nics(const Settings& settings, std::vector<Nic>& nics, Inventory& inventory) {
  Defaults& defaults = inventory.defaults;
  const std::optional<size_t> speed = parse_speed(value_of(defaults, "speed"));
  const auto latency =
      settings.latency ? settings.latency : parse_time(value_of(defaults, "latency"));
  for (Nic& nic : nics) {
    if (speed) nic.place.megabits_per_second = settings.speed.value_or(*speed);
    nic.latency = latency ? static_cast<float>(latency->count()) : nic.quirks->latency;
    const PciDevice* placed = inventory.topology.find(nic.place.bus_id);
    if (placed != nullptr && placed->numa_node >= 0) nic.place.numa_node = placed->numa_node;
  }
  drop_overruled(settings, defaults);

  const auto distant = [&](const Nic& nic) {
    return !shares_switch_with_gpu(inventory.topology, nic.place.bus_id);
  };
  if (value_of(defaults, "distant-nics") == "skip" && !std::ranges::all_of(nics, distant)) {
    std::erase_if(nics, distant);
  }
}

// Two NICs of one card come in either order on the PCI bus, and rails pair by position. This makes
// first functions talk to first functions.
void alternate_functions(std::vector<Nic>& rails) {
  std::map<unsigned, size_t> seen;
  std::map<std::pair<size_t, unsigned>, Nic> ordered;
  for (Nic& nic : rails) {
    const unsigned function = function_on_card(nic.name);
    ordered.emplace(std::pair(seen[function]++, function), std::move(nic));
  }
  rails.clear();
  for (auto& [place, nic] : ordered) rails.push_back(std::move(nic));
}

void form_devices(const Settings& settings, std::vector<Nic> nics, Inventory& inventory) {
  std::vector<std::string> bus_ids;
  bus_ids.reserve(nics.size());
  for (const Nic& nic : nics) bus_ids.push_back(nic.place.bus_id);
  for (const NicGroup& group : group_nics(inventory.topology, bus_ids, settings.rails)) {
    DevicePlan& device = inventory.devices.emplace_back(DevicePlan{.rail_id = group.rail_id});
    for (const size_t member : group.members) device.rails.push_back(std::move(nics[member]));
    if (value_of(inventory.defaults, "rail-order") == "alternate")
      alternate_functions(device.rails);
  }
}

std::optional<Gpu> trial_gpu(const std::vector<Gpu>& gpus) {
  if (gpus.empty()) return {};
  return gpus.at(gpu_driver()->gpu_in_use().value_or(0));
}

// NCCL may send any buffer over any rail, so a device can do only what all of them can.
void check_device(const Settings& settings, const Inventory& inventory, GpuDirectCheck& check,
                  DevicePlan& device) {
  bool grants_order = true;
  bool assumed_order = value_of(inventory.defaults, "write-order") == "assume";
  GpuAbilities common{.by_address = true, .dmabuf = true, .copies = true};
  for (const Nic& nic : device.rails) {
    Trial& trial = *inventory.trials.at(nic.name);
    const GpuDirectReport report = check.run(trial);
    if (report.failure() != nullptr) device.no_gpudirect = *report.failure();
    common.by_address &= report.abilities.by_address;
    common.dmabuf &= report.abilities.dmabuf;
    common.copies &= report.abilities.copies;
    common.force_flush |= report.abilities.force_flush;
    common.interface = report.abilities.interface;
    grants_order = grants_order && uses_write(nic, settings) && trial.orders_128_bytes();
    assumed_order &= uses_write(nic, settings) && nic.rdma && !nic.can.emulated_write;
  }
  common.direct = common.by_address || common.dmabuf;
  if (!common.direct) common = {};
  common.ordered_128 = grants_order || assumed_order;
  common.ask_for_order = grants_order;
  if (!common.direct && device.no_gpudirect.outcome != Finding::Outcome::failed) {
    device.no_gpudirect = {Finding::Outcome::failed,
                           "its NICs register GPU memory in no common way",
                           "weft probe shows the way of each", "registration"};
  }
  for (Nic& nic : device.rails) {
    nic.gpu = common;
    // Otherwise a peer could ask for tagged messages, which would bring CUDA calls.
    if (common.interface == FI_HMEM_CUDA && nic.quirks->gpu_by_writes_only) nic.can.tagged = false;
  }
}

}  // namespace

std::string DevicePlan::name() const {
  std::string text;
  for (const Nic& nic : rails) text += (text.empty() ? "" : "+") + nic.name;
  return text;
}

uint64_t DevicePlan::megabits_per_second(const Settings& settings) const {
  uint64_t sum = 0;
  for (const Nic& nic : rails) {
    const uint64_t known = nic.place.megabits_per_second;
    sum += known != 0 ? known : settings.speed.value_or(unknown_speed);
  }
  return sum;
}

std::string DevicePlan::gpudirect_text() const {
  const GpuAbilities& gpu = rails.front().gpu;
  if (!gpu.direct) return "no";
  if (!gpu.dmabuf) return "yes (by address)";
  return gpu.by_address ? "yes (by address and dma-buf)" : "yes (by dma-buf)";
}

bool Inventory::needs_nccl_xml() const {
  // NCCL hangs a NIC that is off the tree from the file's first CPU, and may then fail on that CPU.
  const auto on_the_tree = [&](const DevicePlan& device) {
    const PciDevice* nic = topology.find(device.rails.front().place.bus_id);
    return nic != nullptr && nic->model != PciDevice::unknown_model;
  };
  const auto spans_pci_devices = [](const DevicePlan& device) {
    return device.rails.front().place.bus_id != device.rails.back().place.bus_id;
  };
  return std::ranges::all_of(devices, on_the_tree) &&
         (!topology.profile.empty() || std::ranges::any_of(devices, spans_pci_devices));
}

std::string Inventory::nccl_xml() const {
  std::vector<std::vector<std::string>> bus_ids;
  for (const DevicePlan& device : devices) {
    bus_ids.emplace_back();
    for (const Nic& nic : device.rails) bus_ids.back().push_back(nic.place.bus_id);
  }
  return weft::nccl_xml(topology, bus_ids);
}

Inventory take_inventory(const Settings& settings, const TreeRequest& tree) {
  Inventory inventory;
  if (gpu_driver() != nullptr) inventory.gpus = gpu_driver()->gpus();
  const std::vector<Card> cards = fabric_cards();
  const std::vector<Profile> profiles =
      tree.profile ? profiles_after(*tree.profile)
                   : load_profiles(settings.profile_path, inventory.problems);

  // The tree is slow to read. It has the machine's name, which no built-in profile needs for TCP.
  const bool tree_first = tree.always || !cards.empty() || !settings.profile_path.empty();
  if (tree_first) read_tree(inventory);
  Platform platform{inventory.topology.machine, likely_provider(cards), job_size()};
  inventory.defaults = defaults_for(profiles, platform);
  prepare_libfabric(cards, inventory.defaults);

  std::vector<Nic> nics =
      discover_nics(settings, settings.gdr && !inventory.gpus.empty(), inventory.trials);
  const bool on_pci =
      std::ranges::any_of(nics, [](const Nic& nic) { return !nic.place.bus_id.empty(); });
  if (on_pci && !tree_first) read_tree(inventory);
  platform.machine = inventory.topology.machine;
  platform.provider = provider_family(nics.front().provider);
  revise_defaults(defaults_for(profiles, platform), inventory.defaults);
  inventory.tunings = tunings_for(profiles, platform);
  if (on_pci || tree.always) complete_tree(nics, tree_profile(profiles, platform), inventory);

  describe_nics(settings, nics, inventory);
  form_devices(settings, std::move(nics), inventory);
  return inventory;
}

void check_gpudirect(const Settings& settings, Inventory& inventory) {
  GpuDirectCheck check(settings, trial_gpu(inventory.gpus));
  for (DevicePlan& device : inventory.devices) check_device(settings, inventory, check, device);
}

}  // namespace weft
