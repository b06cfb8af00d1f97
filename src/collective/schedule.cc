#include "collective/schedule.h"

#include <set>

#include "platform/all_reduce_model.h"

namespace weft::collective {
namespace {

// Hosts with neighbouring numbers. The sizes of the groups differ by at most one.
struct HostGroup {
  HostGroup(size_t hosts, size_t groups, size_t number)
      : first(hosts * number / groups), end(hosts * (number + 1) / groups) {}

  // The member that tells the host at `place` in another group.
  size_t speaker_to(size_t place) const { return first + place % (end - first); }

  size_t first;
  size_t end;
};

}  // namespace

Schedule::Schedule(size_t hosts, size_t own_host) : host(own_host) {
  const size_t groups = collnet_groups(hosts);
  size_t own_number = 0;
  while (HostGroup(hosts, groups, own_number).end <= host) ++own_number;
  const HostGroup own(hosts, groups, own_number);

  Round& within = rounds.emplace_back();
  for (size_t member = own.first; member < own.end; ++member) {
    within.sources.push_back(member);
    if (member != host) within.targets.push_back(member);
  }
  if (groups == 1) return;

  Round& between = rounds.emplace_back();
  for (size_t number = 0; number < groups; ++number) {
    const HostGroup group(hosts, groups, number);
    between.sources.push_back(group.speaker_to(host - own.first));
    for (size_t member = group.first; member < group.end && number != own_number; ++member) {
      if (own.speaker_to(member - group.first) == host) between.targets.push_back(member);
    }
  }
}

std::vector<size_t> Schedule::neighbours() const {
  std::set<size_t> all;
  for (const auto& [sources, targets] : rounds) {
    all.insert(sources.begin(), sources.end());
    all.insert(targets.begin(), targets.end());
  }
  all.erase(host);
  return {all.begin(), all.end()};
}

}  // namespace weft::collective
