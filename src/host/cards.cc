#include "host/cards.h"

#include <sys/utsname.h>

#include <utility>

#include "base/text.h"
#include "host/files.h"

namespace weft {
namespace {

struct KnownCard {
  std::string_view vendor;
  std::string_view device;  // its first digits
  std::string_view provider;
};

constexpr KnownCard known_cards[] = {
    {"0x1d0f", "0xefa", "efa"},   // every generation
    {"0x17db", "0x0501", "cxi"},  // Cassini 1
    {"0x1590", "0x0371", "cxi"},  // Cassini 2
    {"0x8086", "0x24f0", "opx"},  // Omni-Path 100, on a card
    {"0x8086", "0x24f1", "opx"},  // and in the CPU's package
    {"0x434e", "0x0001", "opx"},  // Cornelis CN5000
};

// Empty unless the PCI device in `directory` has a provider of its own.
std::string_view own_provider(const std::string& directory) {
  const std::string vendor = read_line(directory + "/vendor");
  for (const KnownCard& known : known_cards) {
    if (vendor == known.vendor && read_line(directory + "/device").starts_with(known.device)) {
      return known.provider;
    }
  }
  return {};
}

Card rdma_card(const std::string& name) {
  const std::string directory = "/sys/class/infiniband/" + name;
  const std::string_view provider = own_provider(directory + "/device");
  Card card{name, provider.empty() ? "verbs" : provider, "/dev/infiniband"};
  if (provider == "opx") card.device_file = "/dev/" + name;
  for (const std::string& port : list_directory(directory + "/ports")) {
    if (read_line(format("{}/ports/{}/state", directory, port)) == "4: ACTIVE") {
      card.active_ports.push_back(leading_number<int>(port).value_or(1));
    }
  }
  return card;
}

}  // namespace

std::vector<Card> fabric_cards() {
  std::vector<Card> cards;
  for (const std::string& name : list_directory("/sys/class/infiniband")) {
    if (Card card = rdma_card(name); !card.active_ports.empty()) cards.push_back(std::move(card));
  }
  for (const std::string& name : list_directory("/sys/class/cxi")) {
    cards.push_back({name, "cxi", "/dev/" + name});
  }
  for (const std::string& bus_id : list_directory("/sys/bus/pci/devices")) {
    const std::string directory = "/sys/bus/pci/devices/" + bus_id;
    const std::string_view provider = own_provider(directory);
    if (!provider.empty() && resolve_path(directory + "/driver").empty()) {
      cards.push_back({.name = bus_id, .provider = provider, .has_driver = false});
    }
  }
  return cards;
}

std::vector<std::string> inactive_verbs_cards() {
  std::vector<std::string> names = list_directory("/sys/class/infiniband");
  std::erase_if(names, [](const std::string& name) {
    const Card card = rdma_card(name);
    return card.provider != "verbs" || !card.active_ports.empty();
  });
  return names;
}

bool kernel_is_at_least(int major, int minor) {
  utsname system{};
  uname(&system);
  const std::vector<std::string> parts = fields(system.release, ".");
  return parts.size() >= 2 &&
         std::pair(leading_number<int>(parts[0]).value_or(0),
                   leading_number<int>(parts[1]).value_or(0)) >= std::pair(major, minor);
}

}  // namespace weft
