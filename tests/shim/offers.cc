#include "offers.h"

#include <algorithm>
#include <cstdio>
#include <cstring>
#include <utility>

namespace shim {
namespace {

constexpr uint64_t message_directions = FI_SEND | FI_RECV;
constexpr uint64_t rma_directions = FI_READ | FI_WRITE | FI_REMOTE_READ | FI_REMOTE_WRITE;

// fi_dupinfo and fi_freeinfo copy and free this through its operations.
struct NicAttributes : fid_nic {
  NicAttributes(std::string nic_name, fi_pci_attr pci, size_t speed)
      : fid_nic{{FI_CLASS_NIC, nullptr, &operations}, &device, &bus, &link},
        name(std::move(nic_name)),
        device{.name = name.data()},
        bus{.bus_type = FI_BUS_PCI, .attr = {pci}},
        link{.speed = speed, .state = FI_LINK_UP} {}

  static NicAttributes* from(fid_t nic) {
    return static_cast<NicAttributes*>(reinterpret_cast<fid_nic*>(nic));
  }
  static int close(fid_t nic) {
    delete from(nic);
    return 0;
  }
  static int control(fid_t nic, int command, void* copy) {
    if (command != FI_DUP) return -FI_ENOSYS;
    const NicAttributes& self = *from(nic);
    *static_cast<fid_nic**>(copy) =
        new NicAttributes(self.name, self.bus.attr.pci, self.link.speed);
    return 0;
  }
  static inline fi_ops operations{.size = sizeof(fi_ops), .close = close, .control = control};

  std::string name;
  fi_device_attr device;
  fi_bus_attr bus;
  fi_link_attr link;
};

fi_pci_attr pci_address(size_t nic) {
  if (nic >= machine().bus_ids.size()) return {.bus_id = static_cast<uint8_t>(0x80 + nic)};
  const std::string& id = machine().bus_ids[nic];
  fi_pci_attr pci{};
  const int fields = std::sscanf(id.c_str(), "%hx:%hhx:%hhx.%hhx", &pci.domain_id, &pci.bus_id,
                                 &pci.device_id, &pci.function_id);
  require(fields == 4, "SHIM_PCI: '{}' is not a bus id", id);
  return pci;
}

bool passes_filter(std::string_view provider) {
  std::string_view filter = variable("FI_PROVIDER");
  if (filter.empty()) return true;
  const bool excludes = filter.starts_with('^');
  if (excludes) filter.remove_prefix(1);
  const std::vector<std::string> names = split(filter, ',');
  const auto lists = [&](std::string_view name) { return std::ranges::count(names, name) > 0; };
  return (lists(provider) || lists(provider.substr(0, provider.find(';')))) != excludes;
}

uint64_t capabilities(const Profile& profile) {
  uint64_t all = FI_MSG | FI_RMA | message_directions | rma_directions;
  if (profile.tag_bits > 0) all |= FI_TAGGED | FI_DIRECTED_RECV;
  if (machine().gpu_memory != GpuMemory::none) all |= FI_HMEM;
  return all | FI_LOCAL_COMM | FI_REMOTE_COMM;
}

int needed_mr_mode(const Profile& profile, uint64_t caps) {
  return profile.mr_mode | ((caps & FI_HMEM) != 0 ? profile.mr_mode_for_gpus : 0);
}

bool suits(const Profile& profile, const fi_info& hints) {
  const auto within = [](uint64_t bits, uint64_t all) { return (bits & ~all) == 0; };
  const auto names = [](const char* hint, std::string_view name) {
    return hint == nullptr || hint == name;
  };
  return within(hints.caps, capabilities(profile)) && within(profile.mode, hints.mode) &&
         within(needed_mr_mode(profile, hints.caps), hints.domain_attr->mr_mode) &&
         within(hints.tx_attr->msg_order, profile.order) &&
         (hints.ep_attr->type == FI_EP_UNSPEC || hints.ep_attr->type == FI_EP_RDM) &&
         (hints.addr_format == FI_FORMAT_UNSPEC || hints.addr_format == profile.address_format) &&
         hints.domain_attr->cq_data_size <= profile.cq_data_size &&
         hints.tx_attr->inject_size <= profile.inject_size &&
         names(hints.fabric_attr->prov_name, profile.provider) &&
         names(hints.fabric_attr->name, profile.fabric) && passes_filter(profile.provider);
}

// Nothing is granted that was not asked for.
uint64_t granted(const Profile& profile, uint64_t asked) {
  if (asked == 0) return capabilities(profile);
  if ((asked & message_directions) == 0) asked |= message_directions;
  if ((asked & FI_RMA) != 0 && (asked & rma_directions) == 0) asked |= rma_directions;
  return asked | FI_LOCAL_COMM | FI_REMOTE_COMM;
}

void describe_domain(fi_domain_attr& domain, const Profile& profile, const fi_domain_attr& hints,
                     uint64_t caps) {
  domain.threading = hints.threading == FI_THREAD_UNSPEC ? FI_THREAD_SAFE : hints.threading;
  domain.control_progress = domain.data_progress = FI_PROGRESS_MANUAL;
  domain.av_type = FI_AV_TABLE;
  domain.mr_mode = needed_mr_mode(profile, caps) | (profile.mr_mode_if_offered & hints.mr_mode);
  // cxi's own keys are longer than those that it lets a caller choose.
  const bool long_keys = (profile.mr_mode_if_offered & domain.mr_mode & FI_MR_PROV_KEY) != 0;
  domain.mr_key_size = long_keys ? 8 : profile.key_size;
  domain.mr_iov_limit = 1;
  const bool withheld = profile.cq_data_only_if_asked && hints.cq_data_size == 0;
  domain.cq_data_size = withheld ? 0 : profile.cq_data_size;
}

fi_info* describe(const Profile& profile, int number, const fi_info& hints) {
  const std::string nic = profile.nic_prefix + std::to_string(number);
  fi_info* offer = fi_allocinfo();
  offer->caps = granted(profile, hints.caps);
  offer->mode = profile.mode;
  offer->addr_format = profile.address_format;
  *offer->tx_attr = {.caps = offer->caps,
                     .mode = offer->mode,
                     .op_flags = hints.tx_attr->op_flags,
                     .msg_order = hints.tx_attr->msg_order,
                     .inject_size = profile.inject_size,
                     .size = profile.transmit_depth,
                     .iov_limit = profile.iov_limit,
                     .rma_iov_limit = 1};
  *offer->rx_attr = {.caps = offer->caps,
                     .mode = offer->mode,
                     .msg_order = hints.tx_attr->msg_order,
                     .size = profile.receive_depth,
                     .iov_limit = profile.iov_limit};
  offer->ep_attr->type = FI_EP_RDM;
  offer->ep_attr->max_msg_size = profile.largest_transfer;
  if (profile.tag_bits > 0) {
    offer->ep_attr->mem_tag_format = 0xaaaaaaaaaaaaaaaa >> (64 - profile.tag_bits);
  }
  describe_domain(*offer->domain_attr, profile, *hints.domain_attr, offer->caps);
  offer->domain_attr->name = strdup((nic + profile.domain_suffix).c_str());
  offer->fabric_attr->name = strdup(profile.fabric);
  offer->fabric_attr->prov_name = strdup(profile.provider);
  offer->fabric_attr->api_version = machine().version;
  const bool placed = machine().version >= profile.pci_address_from;
  offer->nic = new NicAttributes(nic, placed ? pci_address(number) : fi_pci_attr{},
                                 profile.gigabits * 1'000'000'000);
  return offer;
}

fi_info* describe_autoselect(const Profile& profile, const fi_info& hints) {
  fi_info* offer = describe(profile, 0, hints);
  const std::string name = weft::format("autoselect_one:{0}0;{0}1", profile.nic_prefix);
  std::free(std::exchange(offer->domain_attr->name, strdup(name.c_str())));
  fi_close(&std::exchange(offer->nic, nullptr)->fid);
  return offer;
}

}  // namespace

fi_info* emulated_offers(const fi_info* hints) {
  fi_info* anything = fi_allocinfo();
  anything->mode = ~0ULL;
  anything->domain_attr->mr_mode = ~0;
  if (hints == nullptr) hints = anything;

  fi_info* first = nullptr;
  fi_info** end = &first;
  for (const std::string& name : machine().profiles) {
    if (name == "real" || !suits(profile_named(name), *hints)) continue;
    if (profile_named(name).offers_autoselect && machine().nics > 1) {
      *end = describe_autoselect(profile_named(name), *hints);
      end = &(*end)->next;
    }
    for (int number = 0; number < machine().nics; ++number) {
      *end = describe(profile_named(name), number, *hints);
      end = &(*end)->next;
    }
  }
  fi_freeinfo(anything);
  return first;
}

const Profile* profile_of(const fi_fabric_attr& fabric) {
  for (const std::string& name : machine().profiles) {
    if (name == "real") continue;
    const Profile& profile = profile_named(name);
    if (std::strcmp(profile.provider, fabric.prov_name) == 0 &&
        std::strcmp(profile.fabric, fabric.name) == 0) {
      return &profile;
    }
  }
  return nullptr;
}

NicName nic_of(const fi_info& offer, const Profile* profile) {
  if (profile == nullptr) return {offer.domain_attr->name};
  const int number = std::atoi(offer.domain_attr->name + std::strlen(profile->nic_prefix));
  return {profile->nic_prefix + std::to_string(number), number};
}

}  // namespace shim
