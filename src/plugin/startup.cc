#include "plugin/startup.h"

#include <set>

#include "base/log.h"
#include "base/status.h"
#include "config.h"
#include "fabric/fallback.h"
#include "plugin/environment.h"

namespace weft {
namespace {

// Job scripts and health checks written for aws-ofi-nccl search for these words, and for both
// spellings of "Selected provider".
void introduce() {
  log::info("Initializing Weft {}, in place of aws-ofi-nccl", PACKAGE_VERSION);
  log::info("Using Libfabric version {}.{}", FI_MAJOR(fi_version()), FI_MINOR(fi_version()));
}

void announce_provider(const Inventory& inventory, const Settings& settings) {
  const Nic& nic = inventory.first_nic();
  const fi_fabric_attr& fabric = *nic.info->fabric_attr;
  size_t nics = 0;
  for (const DevicePlan& device : inventory.devices) nics += device.rails.size();
  const bool write = uses_write(nic, settings);
  log::info("Selected provider is {}, fabric is {} (found {} nics)", fabric.prov_name, fabric.name,
            nics);
  log::info("Selected Provider is {}, with the {} carrier", fabric.prov_name,
            write ? "write" : "tagged");
  log::info("Using transport protocol {}{}", write ? "RDMA" : "SENDRECV",
            nic.interface ? ", in software over sockets" : "");
}

void announce_devices(const Inventory& inventory, const Settings& settings) {
  std::set<std::string> reasons;
  int number = 0;
  for (const DevicePlan& device : inventory.devices) {
    log::info("Device {} is {}: {} Mbit/s, GPUDirect {}", number++, device.name(),
              device.megabits_per_second(settings), device.gpudirect_text());
    const Nic& nic = device.rails.front();
    if (nic.gpu.direct || !reasons.insert(device.no_gpudirect.text()).second) continue;
    // Where there is an RDMA NIC and a GPU that could use it, the user expects GPUDirect.
    const bool expected =
        nic.rdma && !inventory.gpus.empty() && settings.gdr && device.no_gpudirect.step != "gpu";
    log::write(expected ? abi::LogLevel::warn : abi::LogLevel::info,
               format("GPUDirect is off on {}: {}", device.name(), device.no_gpudirect.text()));
  }
}

std::string causes(const std::vector<Card>& cards, const Settings& settings) {
  std::string text;
  for (const std::string& sentence : explain_unused(cards, settings)) text += ". " + sentence;
  return text;
}

Inventory inventory_or_causes(const std::vector<Card>& cards, const Settings& settings) {
  try {
    return take_inventory(settings);
  } catch (const Error& error) {
    throw Error(error.status(), "{}{}", error.what(), causes(cards, settings));
  }
}

}  // namespace

std::vector<DevicePlan> start_up(const Settings& settings) {
  const std::vector<Card> cards = fabric_cards();
  introduce();
  Inventory inventory = inventory_or_causes(cards, settings);
  if (const std::string reason = reason_to_step_aside(cards, inventory.first_nic());
      !reason.empty()) {
    log::info("Stepping aside: {}", reason);
    return {};
  }
  for (const std::string& problem : inventory.problems) log::warn("{}", problem);
  check_gpudirect(settings, inventory);

  const std::string unused = inventory.first_nic().rdma ? "" : causes(cards, settings);
  if (const std::string lack = shortfall(settings.require, inventory); !lack.empty()) {
    throw Error(Status::system_error, "WEFT_REQUIRE is not met: {}{}", lack, unused);
  }
  if (!unused.empty()) log::warn("Falling back to TCP, which is much slower{}", unused);
  announce_provider(inventory, settings);
  announce_devices(inventory, settings);
  prepare_nccl(inventory, settings);
  return std::move(inventory.devices);
}

}  // namespace weft
