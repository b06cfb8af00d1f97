#include "fabric/fallback.h"

#include <dlfcn.h>

#include <algorithm>
#include <map>

#include "base/settings_filter.h"
#include "base/settings_values.h"
#include "base/text.h"
#include "fabric/compat.h"
#include "fabric/owned.h"
#include "fabric/variables.h"
#include "host/environment.h"
#include "host/files.h"

namespace weft {
namespace {

bool libfabric_has(std::string_view provider) {
  fi_info* first = nullptr;
  if (fi_getinfo(compat::api_version(), nullptr, nullptr, FI_PROV_ATTR_ONLY, nullptr, &first) !=
      0) {
    return false;
  }
  const OwnedInfo owner(first);
  for (const fi_info* entry = first; entry != nullptr; entry = entry->next) {
    if (entry->fabric_attr->prov_name == provider) return true;
  }
  return false;
}

std::string why_unused(const Card& card, const Settings& settings) {
  if (!card.has_driver) return "no kernel driver has taken it; install and load the driver";
  if (!fi_provider_allows(card.provider)) {
    return format("FI_PROVIDER={} leaves its provider out", variable("FI_PROVIDER"));
  }
  if (!NicFilter(settings.nics).forgive_case({card.name}).passes(card.name)) {
    return format("WEFT_NICS={} leaves it out", settings.nics);
  }
  if (resolve_path(card.device_file).empty()) {
    return format("{} is missing; a container must be given it", card.device_file);
  }
  if (!libfabric_has(card.provider)) {
    return format("this libfabric has no {} provider; name one that has it in WEFT_LIBFABRIC",
                  card.provider);
  }
  return format("the {} provider offers no working endpoint{}; FI_LOG_LEVEL=warn shows its reason",
                card.provider,
                card.provider == "verbs" ? ", for which a port needs an IP address" : "");
}

bool nccl_would_use(const Card& card) {
  const auto wanted = [&](int port) {
    return NicFilter(variable("NCCL_IB_HCA")).passes(card.name, port);
  };
  return std::ranges::any_of(card.active_ports, wanted) && !resolve_path(card.device_file).empty();
}

bool nccl_has_verbs() {
  if (nccl_number("NCCL_IB_DISABLE") != 0) return false;
  void* library = dlopen("libibverbs.so.1", RTLD_LAZY | RTLD_LOCAL);
  return library != nullptr && dlclose(library) == 0;
}

}  // namespace

std::vector<std::string> explain_unused(const std::vector<Card>& cards, const Settings& settings) {
  std::map<std::pair<std::string_view, std::string>, std::string> names_by_cause;
  for (const Card& card : cards) {
    std::string& names = names_by_cause[{card.provider, why_unused(card, settings)}];
    names += (names.empty() ? "" : ", ") + card.name;
  }
  std::vector<std::string> sentences;
  sentences.reserve(names_by_cause.size());
  for (const auto& [cause, names] : names_by_cause) {
    sentences.push_back(format("{} NIC {} is not in use: {}", cause.first, names, cause.second));
  }
  return sentences;
}

std::string reason_to_step_aside(const std::vector<Card>& cards, const Nic& chosen) {
  const bool asked_for = !variable("NCCL_NET").empty() || !variable("NCCL_NET_PLUGIN").empty();
  // NCCL cannot drive the other fabrics, whose hosts may have a verbs port for management.
  const bool only_verbs =
      std::ranges::all_of(cards, [](const Card& card) { return card.provider == "verbs"; });
  const auto usable = std::ranges::find_if(cards, nccl_would_use);
  if (asked_for || !only_verbs || usable == cards.end() || !nccl_has_verbs()) return {};
  return format(
      "NCCL's own InfiniBand transport serves {} better than provider {} would; set "
      "NCCL_NET=Libfabric to use Weft all the same",
      usable->name, chosen.provider);
}

std::string shortfall(Requirement requirement, const Inventory& inventory) {
  for (const DevicePlan& device : inventory.devices) {
    for (const Nic& nic : device.rails) {
      if (requirement != Requirement::rdma || nic.rdma) continue;
      return format("the best provider is {}, which is not RDMA on {}", nic.provider, nic.name);
    }
    if (requirement == Requirement::gdr && !device.rails.front().gpu.direct) {
      return format("{} has no GPUDirect: {}", device.name(), device.no_gpudirect.text());
    }
  }
  return {};
}

}  // namespace weft
