#include "tools/why/twins.h"

#include <algorithm>
#include <map>
#include <set>
#include <tuple>

#include "base/text.h"

namespace weft {
namespace {

template <class SomeReport>
auto peers_of(SomeReport& report) {
  std::vector<decltype(&report.devices[0].peers[0])> peers;
  for (auto& device : report.devices) {
    for (auto& peer : device.peers) peers.push_back(&peer);
  }
  return peers;
}

// A process may connect to itself, but it does not lose itself or fail to answer itself.
bool knows_a_twin(const Report& report) {
  const auto has_own_name = [&](const Identity& who) { return who.key() == report.who.key(); };
  const auto is_twin = [&](const PeerReport* peer) {
    return peer->silence >= 1s && has_own_name(peer->who);
  };
  const auto loses_twin = [&](const RecordedEvent& event) {
    return event.kind == EventKind::lost && has_own_name(event.peer);
  };
  return std::ranges::any_of(peers_of(report), is_twin) ||
         std::ranges::any_of(report.events, loses_twin);
}

// The reports that bear one name. Twins are numbered from 0.
struct Family {
  std::map<Report::Run, Time> runs;  // with the time of each one's last report
  std::map<Report::Run, size_t> numbers;
  size_t reported = 0;  // so this is the number of those that gave no report
  bool has_twins = false;
  // Who has each connection, by the peer's name and PeerReport::pair.
  std::map<std::pair<Identity::Key, uint32_t>, std::set<size_t>> ends;

  // Runs that overlap are twins. Those that do not may be one process that has loaded Weft again.
  void number_runs() {
    std::vector<Time> ended;
    for (const auto& [run, end] : runs) {
      const auto free = std::ranges::min_element(ended);
      const bool reused = free != ended.end() && *free < run.first;
      numbers[run] = reused ? free - ended.begin() : ended.size();
      (reused ? *free : ended.emplace_back()) = end;
    }
    reported = ended.size();
    has_twins |= reported > 1;
  }
};

void add_number(Identity& who, size_t number) {
  if (number > 0) who.host += format("#{}", number + 1);
}

class Twins {
 public:
  explicit Twins(const std::vector<Dump*>& dumps) {
    for (const Dump* dump : dumps) {
      if (!dump->answered) continue;
      Family& family = families_[dump->now.who.key()];
      family.runs[dump->now.run()] = std::max(family.runs[dump->now.run()], dump->now.taken);
      family.has_twins |= knows_a_twin(dump->now);
    }
    for (auto& [name, family] : families_) family.number_runs();
    std::erase_if(families_, [](const auto& entry) { return !entry.second.has_twins; });
    for (const Dump* dump : dumps) {
      Family* family = dump->answered ? family_of(dump->now.who) : nullptr;
      if (family == nullptr) continue;
      for (const PeerReport* peer : peers_of(dump->now)) {
        family->ends[{peer->who.key(), peer->pair}].insert(family->numbers[dump->now.run()]);
      }
    }
  }

  void rename(Dump& dump) {
    if (families_.empty()) return;
    Family* family = family_of(dump.now.who);
    if (!dump.answered) {
      if (family != nullptr) add_number(dump.now.who, family->reported);
      return;
    }
    const size_t own = family != nullptr ? family->numbers[dump.now.run()] : 0;
    if (dump.earlier) rename(*dump.earlier, own);
    rename(dump.now, own);
  }

 private:
  Family* family_of(const Identity& who) {
    const auto found = families_.find(who.key());
    return found == families_.end() ? nullptr : &found->second;
  }

  // The twin that holds the other end of the connection.
  size_t number_of(const PeerReport& peer, const Identity& observer, size_t own) {
    Family* family = family_of(peer.who);
    if (family == nullptr) return 0;
    for (const size_t number : family->ends[{observer.key(), peer.pair}]) {
      if (number != own || observer.key() != peer.who.key()) return number;
    }
    return family->reported;
  }

  // An event has no `pair`, so each loss is matched with one of the lost peers of that name.
  void rename(Report& report, size_t own) {
    std::multimap<Identity::Key, size_t> lost;
    for (PeerReport* peer : peers_of(report)) {
      const size_t number = number_of(*peer, report.who, own);
      if (!peer->lost.empty()) lost.emplace(peer->who.key(), number);
      add_number(peer->who, number);
    }
    for (RecordedEvent& event : report.events) {
      const Family* family = family_of(event.peer);
      if (event.kind != EventKind::lost || family == nullptr) continue;
      const auto match = lost.extract(event.peer.key());
      add_number(event.peer, match ? match.mapped() : family->reported);
    }
    add_number(report.who, own);
  }

  std::map<Identity::Key, Family> families_;  // only those with twins
};

}  // namespace

void tell_twins_apart(const std::vector<Dump*>& dumps) {
  Twins twins(dumps);
  for (Dump* dump : dumps) twins.rename(*dump);
}

}  // namespace weft
