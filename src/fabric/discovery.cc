#include "fabric/discovery.h"

#include <rdma/fi_errno.h>

#include <algorithm>

#include "base/log.h"
#include "base/settings_values.h"
#include "base/status.h"
#include "fabric/compat.h"
#include "fabric/owned.h"
#include "fabric/selection.h"
#include "fabric/variables.h"
#include "host/environment.h"
#include "host/files.h"
#include "host/job.h"

namespace weft {
namespace {

// The hints accept every rule that a provider may set; the transport keeps them all.
OwnedInfo ask(fi_ep_type type, uint64_t capabilities, uint64_t mode, uint64_t flags = 0) {
  const OwnedInfo hints = copy_info(nullptr);
  hints->caps = FI_MSG | FI_RMA | capabilities;
  hints->mode = FI_CONTEXT | FI_CONTEXT2 | FI_ASYNC_IOV | mode;
  hints->ep_attr->type = type;
  hints->domain_attr->threading = FI_THREAD_DOMAIN;
  hints->domain_attr->data_progress = FI_PROGRESS_MANUAL;
  hints->domain_attr->cq_data_size = 4;
  hints->domain_attr->mr_mode = FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY |
                                FI_MR_ENDPOINT | FI_MR_HMEM;
  fi_info* offers = nullptr;
  const int result =
      fi_getinfo(compat::api_version(), nullptr, nullptr, flags, hints.get(), &offers);
  if (result != -FI_ENODATA) check(result, "fi_getinfo", "this host");
  return OwnedInfo(result == 0 ? offers : nullptr);
}

// Best first. Given FI_RX_CQ_DATA, efa-direct has each write use up a receive even on a NIC that
// has no need to, so an offer that took the bit comes after whatever is offered without it.
std::vector<OwnedInfo> offers_for(uint64_t capabilities) {
  const OwnedInfo with_bit = ask(FI_EP_RDM, capabilities, FI_RX_CQ_DATA);
  std::vector<OwnedInfo> offers;
  const auto take = [&](const fi_info* offer) {
    for (; offer != nullptr; offer = offer->next) offers.push_back(copy_info(offer));
  };
  const fi_info* taker = with_bit.get();
  while (taker != nullptr && (taker->mode & FI_RX_CQ_DATA) == 0) taker = taker->next;
  if (taker != nullptr) take(ask(FI_EP_RDM, capabilities, 0).get());
  take(with_bit.get());
  // Job scripts name "tcp;ofi_rxm", of which Weft needs only the first.
  const bool layered = variable("FI_PROVIDER").find(';') != std::string_view::npos;
  if (capabilities == 0) take(ask(FI_EP_MSG, 0, 0, layered ? compat::beneath_layers : 0).get());
  return offers;
}

std::string provider_of(const fi_info& offer) {
  const fi_fabric_attr& fabric = *offer.fabric_attr;
  const bool direct = fabric.name != nullptr && std::string_view(fabric.name) == "efa-direct";
  return direct ? fabric.name : fabric.prov_name;
}

// Empty unless the provider gives one. opx 2.0 to 2.5 claims to, and leaves it zero.
std::string bus_id_of(const fid_nic& nic) {
  if (nic.bus_attr == nullptr || nic.bus_attr->bus_type != FI_BUS_PCI) return {};
  const fi_pci_attr& pci = nic.bus_attr->attr.pci;
  std::string bus_id = bus_id_text(pci.domain_id, pci.bus_id, pci.device_id, pci.function_id);
  return bus_id == "0000:00:00.0" ? "" : bus_id;
}

NicPlace place_of(const fi_info& offer, const std::string& name) {
  const fid_nic* nic = offer.nic;
  if (nic == nullptr) return place_of_nic(name);
  const std::string bus_id = bus_id_of(*nic);
  NicPlace place = bus_id.empty() ? place_of_nic(name) : place_of_pci_device(bus_id);
  if (nic->link_attr != nullptr && nic->link_attr->speed != 0) {
    place.megabits_per_second = nic->link_attr->speed / 1'000'000;
  }
  return place;
}

bool has_rdma(const fi_info& offer, const Quirks& quirks) {
  const std::string_view fabric = offer.fabric_attr->name != nullptr ? offer.fabric_attr->name : "";
  const auto marks = [&](const std::string& word) { return fabric.find(word) != fabric.npos; };
  return !quirks.over_ip && std::ranges::none_of(fields(quirks.software_fabrics, " "), marks);
}

// What the domains and endpoints are opened with.
OwnedInfo amended(const fi_info& offer, const Quirks& quirks) {
  OwnedInfo info = copy_info(&offer);
  // With this variable off, writes use up receives though the offer does not say so.
  if (quirks.provider == "efa-direct" &&
      parse_switch(variable("FI_EFA_USE_UNSOLICITED_WRITE_RECV")) == false) {
    info->mode |= FI_RX_CQ_DATA;
  }
  if (quirks.registering == Registering::if_thread_safe) {
    info->domain_attr->threading = FI_THREAD_SAFE;
  }
  if (fi_version() >= quirks.virtual_addresses_from) info->domain_attr->mr_mode |= FI_MR_VIRT_ADDR;
  // That call has no flags of its own.
  if (quirks.only_writedata) info->tx_attr->op_flags |= quirks.write_proof;
  return info;
}

// Empty for an offer that is not to be used.
std::optional<Nic> describe(const fi_info& offer, const std::vector<Interface>& interfaces) {
  Nic nic;
  nic.provider = provider_of(offer);
  nic.quirks = &quirks_of(nic.provider);
  // TCP is used through connected endpoints alone, and so never under rxm.
  const bool connected = offer.ep_attr->type == FI_EP_MSG;
  if (connected ? !nic.quirks->connected : provider_family(nic.provider) == "tcp") {
    return std::nullopt;
  }
  nic.name = offer.domain_attr->name;
  if (nic.name.starts_with("autoselect_one:")) return std::nullopt;  // psm3's "any of my NICs"
  if (nic.quirks->over_ip) {
    if (offer.src_addr == nullptr) return std::nullopt;
    const auto address = IpAddress::from(*static_cast<const sockaddr*>(offer.src_addr));
    const auto found = std::ranges::find_if(interfaces, [&](const Interface& interface) {
      // Several interfaces may have the same link-local address.
      return interface.address == address &&
             (!address->is_link_local() || interface.name == nic.name);
    });
    if (found == interfaces.end()) return std::nullopt;
    nic.interface = *found;
    nic.name = found->name;
  } else if (offer.nic != nullptr && offer.nic->device_attr != nullptr &&
             offer.nic->device_attr->name != nullptr) {
    nic.name = offer.nic->device_attr->name;
  }
  nic.info = amended(offer, *nic.quirks);
  nic.rdma = has_rdma(offer, *nic.quirks);
  nic.place = place_of(offer, nic.name);
  return nic;
}

// Where a provider has been told to use one card for everything, the others are only names for it.
bool is_ruled_out(const Nic& nic) {
  if (nic.quirks->card_variable == nullptr) return false;
  const std::optional<size_t> card = parse_count(variable(nic.quirks->card_variable));
  return card && !nic.name.ends_with(format("_{}", *card));
}

// Ports of one card differ in `port`, so they may share this. Hosts must not: where NVLink joins
// them, NCCL sees all their NICs at once, and would give those alike one NIC's bandwidth in all.
uint64_t guid_of(const Nic& nic) {
  const std::string& card = nic.place.pci_path.empty() ? nic.name : nic.place.pci_path;
  return std::hash<std::string>{}(format("{:x} {}", host_id(), card));
}

const Nic* find_same(const std::vector<Nic>& nics, const Nic& nic) {
  const auto found = std::ranges::find_if(nics, [&](const Nic& other) {
    return other.provider == nic.provider && other.name == nic.name;
  });
  return found != nics.end() ? &*found : nullptr;
}

// Of several offers for one NIC the first, and richest, stays.
void add_if_new(std::vector<Nic>& nics, std::optional<Nic> nic, const Settings& settings) {
  if (!nic || is_ruled_out(*nic) || find_same(nics, *nic) != nullptr) return;
  nic->ports = settings.ports;
  nics.push_back(std::move(*nic));
}

// Every provider's NICs.
std::vector<Nic> gather(const Settings& settings, bool gpu_memory) {
  const std::vector<Interface> interfaces = usable_interfaces();
  const std::vector<Interface> ipv6_interfaces = in_ipv6(interfaces);
  std::vector<Nic> nics;
  std::vector<Nic> ipv6_nics;
  for (const uint64_t capabilities : {FI_HMEM | FI_TAGGED, FI_HMEM, FI_TAGGED, 0ULL}) {
    if ((capabilities & FI_HMEM) != 0 && !gpu_memory) continue;
    for (const OwnedInfo& offer : offers_for(capabilities)) {
      add_if_new(nics, describe(*offer, interfaces), settings);
      if (offer->ep_attr->type != FI_EP_MSG) continue;
      add_if_new(ipv6_nics, describe(*offer, ipv6_interfaces), settings);
    }
  }
  for (Nic& nic : nics) {
    const Nic* twin = find_same(ipv6_nics, nic);
    if (twin != nullptr) nic.in_ipv6 = std::make_shared<Nic>(*twin);
  }
  drop_unwanted(nics, settings);
  // libfabric has an order of its own for interfaces; users and NCCL know the kernel's.
  std::ranges::stable_sort(nics, {}, [&](const Nic& nic) {
    return std::ranges::find(interfaces, nic.name, &Interface::name) - interfaces.begin();
  });
  return nics;
}

// Best first. libfabric has applied FI_PROVIDER.
std::vector<std::string> rank_providers(const std::vector<Nic>& nics, const Settings& settings) {
  const std::string_view wanted = variable("FI_PROVIDER");
  std::vector<std::pair<int, std::string>> ranks;
  for (const Nic& nic : nics) {
    int rank = nic.quirks->preference;
    if (rank < 1 && (wanted.empty() || wanted.starts_with('^'))) continue;
    if (wanted == nic.info->fabric_attr->prov_name) rank += 1000;
    // Just enough to put efa-direct behind efa.
    if (settings.carrier == CarrierChoice::tagged && (nic.info->caps & FI_TAGGED) == 0) rank -= 15;
    ranks.emplace_back(-rank, nic.provider);
  }
  std::ranges::sort(ranks);
  std::vector<std::string> providers;
  for (const auto& [rank, provider] : ranks) {
    if (std::ranges::count(providers, provider) == 0) providers.push_back(provider);
  }
  return providers;
}

std::string restrictions(const Settings& settings) {
  const std::pair<const char*, std::string_view> filters[] = {
      {"FI_PROVIDER", variable("FI_PROVIDER")},
      {"NCCL_SOCKET_IFNAME", variable("NCCL_SOCKET_IFNAME")},
      {"FI_OPX_HFI_SELECT", variable("FI_OPX_HFI_SELECT")},
      {"WEFT_NICS", settings.nics},
      {"WEFT_EXCLUDE_INTERFACES", settings.exclude_interfaces}};
  std::string text;
  for (const auto& [name, value] : filters) {
    if (!value.empty()) text += format("{}{}={}", text.empty() ? " with " : " and ", name, value);
  }
  return text;
}

struct Outcome {
  std::vector<Nic> working;
  std::vector<std::string> failures;
};

Outcome try_provider(const std::vector<Nic>& candidates, const std::string& provider,
                     Trials& trials) {
  Outcome outcome;
  for (const Nic& nic : candidates) {
    if (nic.provider != provider) continue;
    try {
      const auto trial = std::make_shared<Trial>(nic);
      outcome.working.emplace_back(trial->nic()).guid = guid_of(nic);
      trials[nic.name] = trial;
    } catch (const Error& error) {
      outcome.failures.emplace_back(error.what());
    }
  }
  return outcome;
}

}  // namespace

// When all of a provider's NICs fail they have one cause, so the first speaks for the rest.
std::vector<Nic> discover_nics(const Settings& settings, bool gpu_memory, Trials& trials) {
  const std::vector<Nic> candidates = gather(settings, gpu_memory);
  std::string causes;
  for (const std::string& provider : rank_providers(candidates, settings)) {
    auto [working, failures] = try_provider(candidates, provider, trials);
    if (working.empty()) {
      causes += format(". No NIC of provider {} works: {}", provider, failures.front());
      continue;
    }
    if (!causes.empty()) log::warn("Provider {} is used for want of a better{}", provider, causes);
    for (const std::string& failure : failures) log::warn("Skipping a NIC: {}", failure);
    if (const char* name = working.front().quirks->card_variable; name && working.size() > 1) {
      log::info(
          "Provider {} picks the card for each endpoint itself, so two NICs may be one card. "
          "{} overrides its choice",
          provider, name);
    }
    return std::move(working);
  }
  throw Error(Status::system_error, "No usable libfabric provider was found{}{}",
              restrictions(settings), causes);
}

}  // namespace weft
