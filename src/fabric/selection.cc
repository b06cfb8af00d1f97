#include "fabric/selection.h"

#include <set>

#include "base/log.h"
#include "base/settings_filter.h"
#include "host/environment.h"
#include "host/files.h"

namespace weft {
namespace {

// With the interfaces that are down or otherwise unused, whose names are no mistake.
std::vector<std::string> known_names(const std::vector<Nic>& nics) {
  std::set<std::string> names;
  for (const Nic& nic : nics) names.insert(nic.name);
  for (const std::string& name : list_directory("/sys/class/net")) names.insert(name);
  return {names.begin(), names.end()};
}

// Sites leave out Docker's bridge whether or not a host has one.
void warn_of(const char* setting, const std::string& entry) {
  if (NicFilter("lo,docker,virbr").passes(entry) && NicFilter(entry).well_formed()) return;
  log::warn("'{}' in {} matches no NIC of this host; `weft probe` lists them", printable(entry),
            setting);
}

}  // namespace

void drop_unwanted(std::vector<Nic>& nics, const Settings& settings) {
  const std::vector<std::string> names = known_names(nics);
  const NicFilter wanted = NicFilter(settings.nics).forgive_case(names);
  const NicFilter allowed = NicFilter::all_but(settings.exclude_interfaces).forgive_case(names);
  for (const std::string& entry : wanted.unmatched(names)) warn_of("WEFT_NICS", entry);
  for (const std::string& entry : allowed.unmatched(names)) {
    warn_of("WEFT_EXCLUDE_INTERFACES", entry);
  }
  // This one often lists alternatives, as in "en,eth,bond". A name with a number is meant to exist.
  for (const std::string& entry : NicFilter(variable("NCCL_SOCKET_IFNAME")).unmatched(names)) {
    if (entry.back() >= '0' && entry.back() <= '9') warn_of("NCCL_SOCKET_IFNAME", entry);
  }
  std::erase_if(nics, [&](const Nic& nic) {
    return !wanted.passes(nic.name, nic.place.port + 1) ||
           (nic.interface && !allowed.passes(nic.name));
  });
}

}  // namespace weft
