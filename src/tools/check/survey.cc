#include "tools/check/survey.h"

#include <sys/stat.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <algorithm>

#include "base/settings_values.h"
#include "host/files.h"
#include "tools/check/cabling.h"
#include "tools/check/reach.h"
#include "tools/output.h"
#include "tools/traffic.h"

namespace weft {
namespace {

constexpr size_t stream_size = 512 << 10;  // NCCL's usual step
constexpr size_t verified_sizes[] = {0, 1, 8, 127, 4096, 16385, 65537, 300'001, (1 << 20) + 3};

// The links that are measured at one time, by their senders. Each is there in both directions.
using Heat = std::map<size_t, Route>;
// By rail and round. Links that cross rails follow, as if on further rails.
using Heats = std::map<std::pair<size_t, size_t>, Heat>;

std::string own_whereabouts() {
  utsname system{};
  uname(&system);
  struct stat network {};
  stat("/proc/self/ns/net", &network);
  return format("{0}\t{0}/{1}/{2}\t{3}", printable(system.nodename),
                read_line("/proc/sys/kernel/random/boot_id"), network.st_ino, getpid());
}

class Surveyor {
 public:
  Surveyor(Team& team, const SurveyPlan& plan)
      : team_(team), plan_(plan), rounds_(rounds_of(plan, team.size())) {}

  Findings run() {
    introduce();
    const Heats heats = heats_for(reach());
    // A slow link gets a second try, with fewer neighbours at work.
    for (const bool again : {false, true}) {
      for (const auto& [place, heat] : heats) {
        const auto [rail, round] = place;
        const Heat players = players_of(heat, round, again);
        if (players.empty()) continue;
        progress(format("{}{}, round {} of {}", again ? "again: " : "",
                        rail < findings_.rails.size() ? findings_.rails[rail] : "across rails",
                        round + 1, rounds_));
        play(players);
      }
      findings_.judge(plan_.floor_megabits * 1e6 / 8);
    }
    return std::move(findings_);
  }

 private:
  void progress(const std::string& line) const {
    const bool several_steps = team_.size() > 2 || findings_.rails.size() > 1;
    if (several_steps && team_.is_hub()) complain(line);
  }

  std::string load_plugin() {
    try {
      plugin_.emplace(plan_.plugin);
      traits_ = traits_of(plugin_->devices());
    } catch (const Error& error) {
      return '\t' + printable(error.what());
    }
    std::string text = "\t";
    for (const NetProperties& device : plugin_->devices()) {
      text += format("\t{}\t{}", printable(device.name), device.speed);
    }
    return text;
  }

  void introduce() {
    for (const auto& said : team_.exchange(own_whereabouts() + load_plugin(), plan_.join_timeout)) {
      CheckedRank& rank = findings_.ranks.emplace_back();
      if (!said) {
        rank.error = format("missing after {}", time_text(plan_.join_timeout));
        continue;
      }
      Fields fields(*said);
      rank = {true, fields.text(), fields.text(), fields.number(), fields.text()};
      while (!fields.empty()) rank.nics.push_back({fields.text(), fields.number()});
    }
    const auto traits = team_.exchange(traits_, plan_.join_timeout);
    for (size_t rank = 0; rank < team_.size(); ++rank) {
      std::vector<CheckedNic>& nics = findings_.ranks[rank].nics;
      if (traits[rank].size() != nics.size()) continue;
      for (size_t nic = 0; nic < nics.size(); ++nic) nics[nic].traits = traits[rank][nic];
    }
    findings_.lay_rails();
  }

  // The plugin warns of every try that fails, so its warnings wait until it is known which matter.
  Contacts reach() {
    progress("finding which NICs connect");
    const bool holds = plugin_ && wanted_log_level() == abi::LogLevel::warn;
    if (holds) plugin_->log().hold_echo();
    Contacts contacts = make_contacts(team_, plan_, plugin_ ? &*plugin_ : nullptr, findings_);
    judge_cabling(contacts, findings_);
    if (holds) plugin_->log().resume_echo(excused_nics(contacts));
    return contacts;
  }

  // Ours that have failed a try, unless the check has found a fault.
  std::vector<std::string> excused_nics(const Contacts& contacts) const {
    std::vector<std::string> names;
    if (!findings_.readings.empty() || !findings_.all_well()) return names;
    for (const auto& [route, contact] : contacts) {
      if (route.from != team_.rank() || contact.error.empty()) continue;
      if (const CheckedNic* nic = findings_.sending_nic(route)) names.push_back(nic->name);
    }
    return names;
  }

  Heats heats_for(const Contacts& contacts) const {
    std::map<std::pair<size_t, size_t>, std::vector<Route>> by_ranks;
    for (const auto& [route, contact] : contacts) {
      if (contact.error.empty()) by_ranks[{route.from, route.to}].push_back(route);
    }
    Heats heats;
    for (size_t round = 0; round < rounds_; ++round) {
      for (size_t rank = 0; rank < team_.size(); ++rank) {
        const auto partner = partner_of(findings_, rank, round);
        if (!partner || *partner < rank) continue;
        size_t further_rail = findings_.rails.size();
        for (const Route route : by_ranks[{rank, *partner}]) {
          Heat& heat = heats[{route.crosses() ? further_rail++ : route.rail, round}];
          heat[rank] = route;
          heat[*partner] = route.reversed();
        }
      }
    }
    return heats;
  }

  bool was_slow(Route route) const {
    const auto found = findings_.readings.find(route);
    return found != findings_.readings.end() && found->second.verdict == Verdict::slow;
  }

  Heat players_of(const Heat& heat, size_t round, bool again) const {
    Heat players;
    for (const auto& [rank, route] : heat) {
      const bool wanted = !again || was_slow(route) || was_slow(route.reversed());
      if (wanted && partner_of(findings_, rank, round)) players[rank] = route;
    }
    return players;
  }

  // Returns the bytes per second received, the nanoseconds of latency, and no error.
  std::string measure(Duplex& duplex, bool leads, const NetHandle& theirs) const {
    Traffic traffic(duplex, leads, SteadyClock::now() + plan_.link_budget());
    traffic.connect(theirs);
    for (const size_t size : verified_sizes) traffic.verify(size);
    const double latency = traffic.latency(8, plan_.duration / 4);
    double rate = traffic.stream(leads, stream_size, plan_.duration);
    rate += traffic.stream(!leads, stream_size, plan_.duration);
    return format("{:.0f}\t{:.0f}\t", rate * stream_size, latency * 1e9);
  }

  void play(const Heat& players) {
    const size_t me = team_.rank();
    std::optional<Duplex> duplex;
    std::vector<NetHandle> mine;
    std::string outcome;
    // Closing at once on a failure spares the partner its wait.
    const auto attempt = [&](const auto& step) {
      try {
        step();
      } catch (const Error& error) {
        outcome = format("0\t0\trank {}: {}", me, printable(error.what()));
        duplex.reset();
      }
    };

    attempt([&] {
      if (!players.contains(me)) return;
      const size_t nic = findings_.ranks[me].nic_on_rail[players.at(me).rail].value();
      duplex.emplace(*plugin_, nic, buffers_.out(), buffers_.in());
      mine.push_back(duplex->handle());
    });
    const auto handles = team_.exchange(mine, plan_.patience());
    attempt([&] {
      if (!duplex) return;
      const size_t partner = players.at(me).to;
      if (!handles[partner].empty()) outcome = measure(*duplex, me < partner, handles[partner][0]);
    });
    record(players, share_outcome(team_, plan_, findings_, outcome));
  }

  void record(const Heat& players, const std::vector<std::optional<std::string>>& outcomes) {
    for (const auto& [from, route] : players) {
      if (!outcomes[route.to] || !outcomes[from]) continue;
      Fields receiver(*outcomes[route.to]);
      Fields sender(*outcomes[from]);
      Reading& reading = findings_.readings[route];
      reading.bytes_per_second = std::max<double>(reading.bytes_per_second, receiver.number());
      sender.number();
      reading.latency = (receiver.number() + sender.number()) / 1e9;  // one of them says 0
      reading.error = joint_error(receiver.text(), sender.text());
    }
  }

  Team& team_;
  const SurveyPlan& plan_;
  const size_t rounds_;
  Buffers buffers_{stream_depth * stream_size};
  std::optional<LoadedPlugin> plugin_;
  std::vector<NicTraits> traits_;
  Findings findings_;
};

}  // namespace

Findings survey(Team& team, const SurveyPlan& plan) { return Surveyor(team, plan).run(); }

}  // namespace weft
