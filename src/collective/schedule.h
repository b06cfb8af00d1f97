// Who sends to whom in an all-reduce.
//
// In the first round each host sends its input to the rest of its group, and all of them reduce the
// group's inputs in the order of the hosts. If there are several groups, each host then gets the
// partial result of every other group from one of its members, and reduces those in the order of
// the groups. So all hosts do the same arithmetic on the same bits.
#pragma once

#include <cstddef>
#include <vector>

namespace weft::collective {

// No host is a source or a target in both rounds.
struct Round {
  std::vector<size_t> sources;  // in the order of their combining; this host is one of them
  std::vector<size_t> targets;  // the other hosts that have this host as a source
};

struct Schedule {
  Schedule(size_t hosts, size_t own_host);

  // The other hosts that are a source or a target in any round.
  std::vector<size_t> neighbours() const;

  size_t host;
  std::vector<Round> rounds;
};

}  // namespace weft::collective
