#include "device/standby.h"

#include <algorithm>

#include "wire/format.h"

namespace weft {
namespace {

constexpr size_t most_standbys = 3;

bool can_stand_in(const Nic& nic, const Nic& own) {
  const auto abilities = [](const Nic& of) {
    return std::tie(of.provider, of.gpu, of.can.write, of.can.tagged, of.can.prefers_tagged,
                    of.can.largest_send, of.can.largest_transfer);
  };
  return abilities(nic) == abilities(own);
}

// The deeper two NICs' paths agree, the fewer PCI switches lie between them.
size_t nearness(const Nic& a, const Nic& b) {
  const std::string& path = a.place.pci_path;
  return std::count(path.begin(), std::ranges::mismatch(path, b.place.pci_path).in1, '/');
}

}  // namespace

std::vector<Nic> choose_standbys(std::span<const Nic> rails, std::vector<Nic> candidates) {
  const Nic& own = rails.front();
  std::erase_if(candidates, [&](const Nic& nic) {
    return !can_stand_in(nic, own) || std::ranges::count(rails, nic.name, &Nic::name) > 0;
  });
  std::ranges::stable_sort(candidates, std::greater(), [&](const Nic& nic) {
    return std::tuple(nic.place.numa_node == own.place.numa_node, nearness(nic, own),
                      nic.place.megabits_per_second);
  });
  candidates.resize(std::min({candidates.size(), most_standbys, wire::max_rails - rails.size()}));
  return candidates;
}

}  // namespace weft
