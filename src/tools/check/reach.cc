#include "tools/check/reach.h"

#include <algorithm>
#include <deque>
#include <thread>

#include "tools/traffic.h"

namespace weft {
namespace {

// Of each rank, towards one partner.
constexpr size_t most_nics_crossed = 4;

// Our end of one pair of NICs. It stays open until all ranks know how their tries went.
struct Try {
  Route route;
  std::optional<Duplex> duplex;
  NetHandle theirs{};
  bool waiting = false;
  std::string error;
};

class Reach {
 public:
  Reach(Team& team, const SurveyPlan& plan, LoadedPlugin* plugin, Findings& findings)
      : team_(team), plan_(plan), plugin_(plugin), findings_(findings) {}

  Contacts run() {
    try_all(&Reach::preferred_pairs);
    for (auto& [route, contact] : contacts_) contact.preferred = true;
    try_all(&Reach::cross_pairs);
    return std::move(contacts_);
  }

 private:
  // The routes to try from one rank to a higher one.
  using Pairing = std::vector<Route> (Reach::*)(size_t from, size_t to) const;
  // By round and rank. Two partners list their pairs in the same order.
  using Schedule = std::vector<std::vector<std::vector<Route>>>;

  // Each rail is in one pair at either end. As in a job, a NIC on its own subnet comes before its
  // like: the kernel routes by the destination, so the like would be reached over other NICs.
  std::vector<Route> preferred_pairs(size_t from, size_t to) const {
    const size_t rails = findings_.rails.size();
    std::vector<bool> ours(rails);
    std::vector<bool> theirs(rails);
    std::vector<Route> routes;
    const auto pair_up = [&](bool by_subnet, bool by_rail) {
      for (size_t rail = 0; rail < rails; ++rail) {
        for (size_t to_rail = 0; to_rail < rails && !ours[rail]; ++to_rail) {
          const Route route{rail, from, to, to_rail};
          if (theirs[to_rail] || (by_rail && route.crosses())) continue;
          if (by_subnet && !findings_.joins_neighbours(route)) continue;
          ours[rail] = theirs[to_rail] = true;
          routes.push_back(route);
        }
      }
    };
    for (const bool by_subnet : {true, false}) {
      for (const bool by_rail : {true, false}) pair_up(by_subnet, by_rail);
    }
    return routes;
  }

  std::vector<Route> cross_pairs(size_t from, size_t to) const {
    std::vector<Route> failed = preferred_pairs(from, to);
    std::erase_if(failed, [&](Route route) { return contacts_.at(route).error.empty(); });
    failed.resize(std::min(failed.size(), most_nics_crossed));
    std::vector<Route> routes;
    for (const Route& ours : failed) {
      for (const Route& theirs : failed) {
        const Route route{ours.rail, from, to, theirs.to_rail};
        if (route != ours && findings_.is_cabled(route) && findings_.has_both_nics(route)) {
          routes.push_back(route);
        }
      }
    }
    return routes;
  }

  Schedule schedule_for(Pairing pairing) const {
    Schedule schedule(rounds_of(plan_, team_.size()));
    for (size_t round = 0; round < schedule.size(); ++round) {
      schedule[round].resize(team_.size());
      for (size_t rank = 0; rank < team_.size(); ++rank) {
        const auto partner = partner_of(findings_, rank, round);
        if (!partner || *partner < rank) continue;
        for (const Route route : (this->*pairing)(rank, *partner)) {
          schedule[round][rank].push_back(route);
          schedule[round][*partner].push_back(route.reversed());
        }
      }
    }
    return schedule;
  }

  void try_all(Pairing pairing) {
    const Schedule schedule = schedule_for(pairing);
    for (const auto& round : schedule) listen(round[team_.rank()]);
    connect();
    std::string outcome;
    for (const Try& it : tries_) {
      outcome += format("{:d}\t{}\t", loses_large_packets(it.route), it.error);
    }
    record(schedule, share_outcome(team_, plan_, findings_, outcome));
    const bool failures = std::ranges::any_of(tries_, [](auto& it) { return !it.error.empty(); });
    tries_.clear();
    if (failures) plugin_->abandon_connects();
  }

  template <class Step>
  void attempt(Try& it, const Step& step) const {
    try {
      step();
    } catch (const Error& error) {
      it.error = format("rank {}: {}", team_.rank(), printable(error.what()));
      it.waiting = false;
    }
  }

  // For one partner. A blank handle tells it that this end has failed already.
  void listen(const std::vector<Route>& routes) {
    const size_t first = tries_.size();
    std::vector<NetHandle> mine;
    for (const Route route : routes) {
      Try& it = tries_.emplace_back();
      it.route = route;
      attempt(it, [&] {
        const auto nic = findings_.ranks[route.from].nic_on_rail[route.rail];
        if (!nic) throw Error(Status::system_error, "no such NIC, or it has no link");
        it.duplex.emplace(*plugin_, *nic, buffers_.out(), buffers_.in());
      });
      mine.push_back(it.duplex ? it.duplex->handle() : NetHandle{});
    }
    const auto handles = team_.exchange(mine, plan_.patience());
    for (size_t i = 0; i < routes.size(); ++i) {
      Try& it = tries_[first + i];
      if (const auto& theirs = handles[it.route.to]; i < theirs.size()) it.theirs = theirs[i];
      it.waiting = it.duplex && it.theirs != NetHandle{};
    }
  }

  // Hundreds of tries slow one another down, so the time-out runs from the latest success, for as
  // long as the other ranks will wait.
  void connect() {
    const auto start = SteadyClock::now();
    auto deadline = start + plan_.link_budget();
    const auto latest = deadline + plan_.join_timeout / 2;
    while (std::ranges::any_of(tries_, &Try::waiting)) {
      for (Try& it : tries_) {
        if (!it.waiting) continue;
        attempt(it, [&] {
          it.waiting = !it.duplex->try_connect(it.theirs);
          if (it.waiting) return keep_waiting(deadline, "connecting");
          deadline = std::min(latest, SteadyClock::now() + plan_.link_budget());
        });
      }
      if (SteadyClock::now() - start > 100ms) std::this_thread::sleep_for(1ms);
    }
  }

  // The plugin's tables have no result for this, but Weft's log says so.
  bool loses_large_packets(Route route) const {
    if (!findings_.has_both_nics(route)) return false;
    const CheckedRank& peer = findings_.ranks[route.to];
    const std::string rail =
        format("Rail {} to {} (pid {})", findings_.sending_nic(route)->name, peer.host, peer.pid);
    return std::ranges::any_of(plugin_->log().warnings(rail), [](const std::string& line) {
      return line.find("MTU") != line.npos;
    });
  }

  void record(const Schedule& schedule, const std::vector<std::optional<std::string>>& outcomes) {
    for (size_t rank = 0; rank < team_.size(); ++rank) {
      if (!outcomes[rank]) continue;
      Fields fields(*outcomes[rank]);
      for (const auto& round : schedule) {
        for (const Route route : round[rank]) {
          const bool loses_large_packets = fields.number() != 0;
          const std::string error = fields.text();
          if (!outcomes[route.to]) continue;
          for (const Route way : {route, route.reversed()}) {
            Contact& contact = contacts_[way];
            contact.error = joint_error(contact.error, error);
            contact.loses_large_packets |= loses_large_packets && !error.empty();
          }
        }
      }
    }
  }

  Team& team_;
  const SurveyPlan& plan_;
  LoadedPlugin* plugin_;
  Findings& findings_;
  Buffers buffers_{1};
  std::deque<Try> tries_;
  Contacts contacts_;
};

}  // namespace

Contacts make_contacts(Team& team, const SurveyPlan& plan, LoadedPlugin* plugin,
                       Findings& findings) {
  return Reach(team, plan, plugin, findings).run();
}

}  // namespace weft
