#include "link/path_choice.h"

#include <algorithm>

#include "base/log.h"
#include "report/recorder.h"

namespace weft {
namespace {

// A path that fails within `probation` of its return is held back, twice as long each time.
constexpr Time probation = 30s;
constexpr Time first_hold = 4s;
constexpr unsigned most_doublings = 4;
// Where NICs share a subnet, the first tries may fail before ARP has been corrected
// (host/egress.h).
constexpr Time time_for_arp = 2500ms;
constexpr Time rejoin_pause = 10ms;
constexpr Time reopen_pause = 200ms;
constexpr size_t most_trial_bytes = 2 << 20;

// The rails at both ends that some set of paths uses.
class Coverage {
 public:
  void add(const RailPair& pair) {
    ours_ |= 1U << pair.ours;
    theirs_ |= 1U << pair.theirs;
  }

  // A standby rail is for when nothing else works. Any other pair has to bring two idle rails.
  bool makes_needless(const RailPair& pair) const {
    if (pair.standby) return ours_ != 0;
    return has_ours(pair) || has_theirs(pair);
  }
  // Whether the pair brings a rail of `wanted` that this set lacks.
  bool gains_from(const RailPair& pair, const Coverage& wanted) const {
    return (wanted.has_ours(pair) && !has_ours(pair)) ||
           (wanted.has_theirs(pair) && !has_theirs(pair));
  }

 private:
  bool has_ours(const RailPair& pair) const { return (ours_ >> pair.ours & 1) != 0; }
  bool has_theirs(const RailPair& pair) const { return (theirs_ >> pair.theirs & 1) != 0; }

  unsigned ours_ = 0;
  unsigned theirs_ = 0;
};

}  // namespace

void PathChoice::begin(Time now) {
  begun_at_ = now;
  states_.resize(links_.paths().size());
  for (const Path& path : links_.paths()) {
    if (path.pair.doubtful) return doubt(path, now);
  }
}

void PathChoice::doubt(const Path& path, Time now) {
  if (!in_doubt(path)) states_[path.index].doubted_at = now;
  observer_.request_tick();
}

void PathChoice::fail(const Path& path, std::string why) {
  path.lead->fail(std::move(why));
  links_.withdraw(path);
}

void PathChoice::relieve(const Path& path, std::string why, size_t bytes_per_second) {
  states_[path.index].trial_bytes = std::clamp<size_t>(bytes_per_second, 1, most_trial_bytes);
  fail(path, std::move(why));
}

void PathChoice::tick(Time now) {
  states_.resize(links_.paths().size());
  if (links_.leaving()) return;
  bool doubts = false;
  for (const Path& path : links_.paths()) {
    if (const auto why = path.lead->take_fault()) on_fault(path, *why, now);
    if (path.lead->takes_chunks()) on_working(path, now);
    doubts |= in_doubt(path);
  }
  if (doubts) links_.add_other_paths();
  states_.resize(links_.paths().size());
  choose(now);
  for (const Path& path : links_.paths()) join_if_due(path, now);
}

// Both ends follow the same rule, so neither keeps calling for what the other has left.
void PathChoice::choose(Time now) {
  const auto works = [&](const Path& path) { return !in_doubt(path) && path.lead->takes_chunks(); };
  Coverage hoped;
  Coverage proven;
  // Among NICs on one subnet, a preferred path may never work because another reaches the wrong
  // NIC. Its rails are then stranded, and may share a partner with a path that works. The peer may
  // find that before we do, so such a path stays for as long as the preferred one is absent.
  Coverage absent;
  Coverage stranded;
  for (const Path& path : links_.paths()) {
    State& state = states_[path.index];
    // A fallback path is closed only when a higher-ranked path works. Otherwise each end could keep
    // the path that it saw come up first.
    state.needless = !path.preferred && proven.makes_needless(path.pair);
    state.wanted = path.preferred || (works(path) && !state.needless);
    if (state.wanted && !in_doubt(path)) hoped.add(path.pair);
    if (state.wanted && works(path)) proven.add(path.pair);
    if (!path.preferred || !path.pair.among_several || works(path)) continue;
    absent.add(path.pair);
    if (in_doubt(path) && !state.has_worked && now - begun_at_ > time_for_arp)
      stranded.add(path.pair);
  }
  for (const Path& path : links_.paths()) {
    State& state = states_[path.index];
    if (!state.needless) continue;
    if (path.pair.among_several && proven.gains_from(path.pair, absent)) {
      state.wanted = proven.gains_from(path.pair, stranded);
      if (works(path)) proven.add(path.pair), hoped.add(path.pair);
    } else {
      links_.withdraw(path);
    }
  }
  for (const Path& path : links_.paths()) {
    states_[path.index].wanted |= !hoped.makes_needless(path.pair);
  }
  links_.list_leads();
}

void PathChoice::join_if_due(const Path& path, Time now) {
  State& state = states_[path.index];
  Link& lead = *path.lead;
  if (!lead.may_join() || !(state.wanted || lead.invited())) return;
  // No path is held back when it is the only hope.
  const Time left = state.retry_at - now;
  if (left > Time{} && (left <= reopen_pause || links_.any_in(Link::Phase::up))) return;
  path.rail.want_open();
  if (!path.rail.accepts_links()) return;
  try {
    lead.join(links_.other_path_is_up(path) ? state.trial_bytes : 0);
    trouble_.clear();
  } catch (const Error& error) {
    state.retry_at = now + reopen_pause;
    if (!links_.any_in(Link::Phase::up)) trouble_ = error.what();
    if (std::exchange(trouble_reported_, true)) return;
    log::warn("A link to {} cannot be opened, and will be tried again: {}", peer_.text(),
              error.what());
  }
}

void PathChoice::on_fault(const Path& path, const std::string& why, Time now) {
  State& state = states_[path.index];
  const auto& interface = path.rail.nic().interface;
  const bool excused = interface && interface->shares_subnet && now - begun_at_ < time_for_arp;
  const bool expected_to_work = (path.preferred || state.up_at != Time{}) && !excused;
  const bool slow = state.trial_bytes > 0;
  // A path that refuses every call would otherwise be dialled a hundred times a second.
  const bool prompt = path.preferred && !(state.reported_down && path.approach.cannot_dial);
  state.doubted_at = now;
  state.retry_at = now + (slow ? first_hold : prompt ? rejoin_pause : reopen_pause);
  if (!expected_to_work || std::exchange(state.reported_down, true)) return;

  path.rail.correct_arp(path.pair.their_address);
  state.flaps = now - state.up_at < probation ? state.flaps + 1 : 0;
  std::string outlook = "no other rail is up, so it is tried again";
  if (links_.other_path_is_up(path)) {
    ++state.failovers;
    path.rail.count_failover();
    outlook = "traffic goes on over the others";
    if (state.flaps > 0) {
      const Time hold = first_hold * (1 << std::min(state.flaps - 1, most_doublings));
      state.retry_at = now + hold;
      outlook += format(", and as it flaps it is held back for {} s", hold / 1s);
    }
  }
  const std::string& rail = path.rail.nic().name;
  log::warn("Rail {} to {} is down: {}; {}", rail, peer_.text(), why, outlook);
  record(slow ? EventKind::rail_slow : EventKind::rail_down, peer_, rail);
  request_dump(DumpReason::failure);
}

void PathChoice::on_working(const Path& path, Time now) {
  State& state = states_[path.index];
  if (state.doubted_at && path.estimate.moved_at() > state.doubted_at) state.doubted_at.reset();
  state.trial_bytes = 0;
  // On one switch, another of our NICs may have answered ARP for this one, and get its traffic.
  if (!std::exchange(state.has_worked, true) && links_.leads().size() > 1) {
    path.rail.correct_arp(path.pair.their_address);
  }
  const std::string& rail = path.rail.nic().name;
  if (std::exchange(state.reported_down, false)) {
    state.up_at = now;
    log::warn("Rail {} to {} is up again", rail, peer_.text());
    record(EventKind::rail_up, peer_, rail);
  } else if (!path.preferred && state.up_at == Time{}) {
    state.up_at = now - probation;
    log::info("{} reaches {} through its NIC {}, in place of a rail that does not", rail,
              peer_.text(), path.pair.theirs);
  }
}

void PathChoice::retry_now() {
  if (trouble_.empty()) return;
  trouble_.clear();
  for (const Link* lead : links_.leads()) states_[lead->path().index].retry_at = {};
  observer_.request_tick();
}

bool PathChoice::settled() const {
  for (const Link& link : links_) {
    const State& state = states_[link.path().index];
    const bool rests = link.phase() != Link::Phase::idle
                           ? link.takes_chunks() && !state.doubted_at
                           : !link.invited() && !(link.leads() && state.wanted);
    if (!rests) return false;
  }
  return !states_.empty();
}

std::vector<PathReport> PathChoice::report() const {
  std::vector<PathReport> reports;
  for (size_t index = 0; index < states_.size(); ++index) {
    const Path& path = links_.paths()[index];
    const State& state = states_[index];
    if (!path.preferred && state.up_at == Time{}) continue;
    const PathState trouble = state.trial_bytes > 0 ? PathState::slow : PathState::down;
    reports.push_back({path.rail.nic().name, path.pair.theirs,
                       state.reported_down ? trouble : PathState::up, path.sent_bytes, state.busy,
                       state.failovers});
  }
  return reports;
}

}  // namespace weft
