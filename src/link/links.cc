#include "link/links.h"

#include <algorithm>

#include "base/log.h"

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
constexpr Time pause_after_refusal = 2s;  // of a bulk link, by a peer that cannot afford it
constexpr Time longest_idle = 10s;        // of a bulk link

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
    return (ours_ >> pair.ours & 1) != 0 || (theirs_ >> pair.theirs & 1) != 0;
  }

 private:
  unsigned ours_ = 0;
  unsigned theirs_ = 0;
};

}  // namespace

void Links::lay_out(uint64_t their_token, const Region* ring) {
  common_.their_token = their_token;
  common_.ring = ring;
  laid_out_at_ = common_.clock.now();
  add_paths(common_.agreement.preferred_pairs);
  for (const PathEntry& entry : paths_) {
    if (entry.path.pair.doubtful) return doubt(entry.path, common_.clock.now());
  }
}

void Links::add_paths(size_t count) {
  const Agreement& agreement = common_.agreement;
  for (unsigned index = paths_.size(); index < count; ++index) {
    const RailPair& pair = agreement.pairs[index];
    Rail& rail = rails_[pair.ours];
    Path& path =
        paths_.emplace_back(PathEntry{{index, pair, rail}, index < agreement.preferred_pairs}).path;
    for (unsigned i = 0; i <= pair.bulk_links; ++i) {
      const unsigned lane = i == 0 ? 0 : rail.lane_for_bulk(i - 1);
      by_index_.push_back(&links_.emplace_back(common_, links_.size(), path, lane));
      if (i == 0) path.lead = &links_.back();
    }
  }
  retry_at_.resize(links_.size());
  list_links();
}

bool Links::places_chunks_on(const Link& link) const {
  const unsigned place = link.index() - link.path().lead->index();
  return !link.path().pair.one_way || place == (common_.agreement.speaks_first ? 1 : 2);
}

void Links::list_links() {
  leads_.clear();
  bulk_.clear();
  for (Link& link : links_) {
    if (!paths_[link.path().index].preferred && !link.path().lead->up()) continue;
    if (link.leads()) {
      leads_.push_back(&link);
    } else if (places_chunks_on(link)) {
      bulk_.push_back(&link);
    }
  }
}

bool Links::on_state(const wire::LinkState& state, wire::Bytes address) {
  if (at(state.link) == nullptr) add_paths(common_.agreement.pairs.size());
  Link* link = at(state.link);
  if (link == nullptr || address.size() > 2 * largest_address) return false;
  const bool offered = link->phase() == Link::Phase::offered;
  link->on_state(state, address);
  if (offered && !link->leads() && !link->active()) {
    retry_at_[link->index()] = common_.clock.now() + pause_after_refusal;
  }
  return true;
}

void Links::want_bulk() {
  const Time now = common_.clock.now();
  if (now - std::exchange(bulk_wanted_at_, now) > longest_idle) common_.observer.request_tick();
}

void Links::withdraw_exposed() {
  for (Link& link : links_) {
    if (link.exposed()) link.withdraw();
  }
}

void Links::doubt(const Path& path, Time now) {
  if (!in_doubt(path)) paths_[path.index].doubted_at = now;
  common_.observer.request_tick();
}

void Links::fail_path(const Path& path, std::string why) {
  path.lead->fail(std::move(why));
  withdraw_path(path);
}

void Links::withdraw_path(const Path& path) {
  for (Link& link : links_) {
    if (&link.path() == &path) link.withdraw();
  }
}

void Links::relieve(const Path& path, std::string why, size_t bytes_per_second) {
  paths_[path.index].trial_bytes = std::clamp<size_t>(bytes_per_second, 1, most_trial_bytes);
  fail_path(path, std::move(why));
}

void Links::tick(Time now) {
  for (Link& link : links_) {
    link.tick(now);
    if (leaving_) continue;
    if (const auto why = link.take_fault()) on_fault(link, *why, now);
    if (link.leads() && link.takes_chunks()) on_working(paths_[link.path().index], now);
  }
  count_bulk_links();
  if (leaving_) return;
  choose_paths();
  for (Link& link : links_) link.leads() ? tick_lead(link, now) : tick_bulk(link, now);
}

// Both ends follow the same rule, so neither keeps calling for what the other has left.
void Links::choose_paths() {
  if (paths_.size() == common_.agreement.preferred_pairs) {
    if (std::ranges::none_of(paths_, [&](const auto& entry) { return in_doubt(entry.path); }))
      return;
    add_paths(common_.agreement.pairs.size());
  }
  Coverage hoped;
  Coverage proven;
  for (PathEntry& entry : paths_) {
    const Path& path = entry.path;
    // Only a better path ends one. Otherwise each end could keep the one that it saw come up first.
    if (!entry.preferred && proven.makes_needless(path.pair)) withdraw_path(path);
    const bool works = !in_doubt(path) && path.lead->takes_chunks();
    entry.wanted = entry.preferred || works;
    if (entry.wanted && !in_doubt(path)) hoped.add(path.pair);
    if (works) proven.add(path.pair);
  }
  for (PathEntry& entry : paths_) entry.wanted |= !hoped.makes_needless(entry.path.pair);
  list_links();
}

void Links::tick_lead(Link& lead, Time now) {
  if (!lead.may_join() || !(paths_[lead.path().index].wanted || lead.invited())) return;
  // No path is held back when it is the only hope.
  const Time left = retry_at_[lead.index()] - now;
  if (left <= Time{} || (left > reopen_pause && !any_in(Link::Phase::up))) join(lead, now);
}

void Links::tick_bulk(Link& link, Time now) {
  const bool needed = now - bulk_wanted_at_ < longest_idle && places_chunks_on(link);
  // The end that called for a link gives it back. The other cannot see all that it is used for.
  if (link.up() && (initiated_ >> link.index() & 1) != 0 && !needed && !link.has_chunks() &&
      now - link.used_at() > longest_idle) {
    return link.withdraw();
  }
  if (!link.may_join() || !link.path().lead->up() || !(needed || link.invited())) return;
  if (!budget_.allows(bulk_held_)) {
    if (link.invited()) link.decline();
    if (budget_.report_shortage()) {
      log::info("Some peers get fewer links than there are workers, to save ports and descriptors");
    }
  } else if (now >= retry_at_[link.index()]) {
    join(link, now);
    count_bulk_links();
  }
}

void Links::count_bulk_links() {
  const size_t held = std::ranges::count_if(
      links_, [](const Link& link) { return !link.leads() && link.phase() != Link::Phase::idle; });
  budget_.change(std::exchange(bulk_held_, held), held);
}

void Links::join(Link& link, Time now) {
  Rail& rail = link.path().rail;
  rail.want_open();
  if (!rail.accepts_links()) return;
  const uint64_t bit = uint64_t{1} << link.index();
  initiated_ = link.invited() ? initiated_ & ~bit : initiated_ | bit;
  try {
    const bool has_choice = other_path_is_up(link.path());
    link.join(rails_.traffic_class(), has_choice ? paths_[link.path().index].trial_bytes : 0);
    trouble_.clear();
  } catch (const Error& error) {
    retry_at_[link.index()] = now + reopen_pause;
    if (!link.leads() && link.invited()) link.decline();
    if (link.leads() && !any_in(Link::Phase::up)) trouble_ = error.what();
    if (link.leads() ? std::exchange(trouble_reported_, true) : !budget_.report_shortage()) return;
    log::warn("A link to {} cannot be opened, and will be tried again: {}", peer_.text(),
              error.what());
  }
}

void Links::on_fault(Link& link, const std::string& why, Time now) {
  PathEntry& entry = paths_[link.path().index];
  Path& path = entry.path;
  Time& retry_at = retry_at_[link.index()];
  // The lead of a dead rail may be idle and look well, so a bulk link's fault is the whole path's.
  // If only bulk links keep failing, the lead carries their chunks for longer each time.
  if (!link.leads()) {
    retry_at = now + rejoin_pause * (1 << 2 * std::min(entry.flaps, most_doublings));
    // The end that knows the cause fails the lead, so that its warning can give it.
    if (link.failed_here() && path.lead->up()) path.lead->fail(why);
    return;
  }
  const auto& interface = path.rail.nic().interface;
  const bool excused = interface && interface->shares_subnet && now - laid_out_at_ < time_for_arp;
  const bool expected_to_work = (entry.preferred || entry.up_at != Time{}) && !excused;
  const bool slow = entry.trial_bytes > 0;
  entry.doubted_at = now;
  retry_at = now + (slow ? first_hold : entry.preferred ? rejoin_pause : reopen_pause);
  if (!expected_to_work || std::exchange(entry.reported_down, true)) return;

  path.rail.correct_arp(path.pair.their_address);
  entry.flaps = now - entry.up_at < probation ? entry.flaps + 1 : 0;
  std::string outlook = "no other rail is up, so it is tried again";
  if (other_path_is_up(path)) {
    ++entry.failovers;
    path.rail.count_failover();
    outlook = "traffic goes on over the others";
    if (entry.flaps > 0) {
      const Time hold = first_hold * (1 << std::min(entry.flaps - 1, most_doublings));
      retry_at = now + hold;
      outlook += format(", and as it flaps it is held back for {} s", hold / 1s);
    }
  }
  const std::string& rail = path.rail.nic().name;
  log::warn("Rail {} to {} is down: {}; {}", rail, peer_.text(), why, outlook);
  record(slow ? EventKind::rail_slow : EventKind::rail_down, peer_, rail);
  request_dump(DumpReason::failure);
}

void Links::on_working(PathEntry& entry, Time now) {
  const Path& path = entry.path;
  if (entry.doubted_at && path.heard_at > entry.doubted_at) entry.doubted_at.reset();
  entry.trial_bytes = 0;
  const std::string& rail = path.rail.nic().name;
  if (std::exchange(entry.reported_down, false)) {
    entry.up_at = now;
    log::warn("Rail {} to {} is up again", rail, peer_.text());
    record(EventKind::rail_up, peer_, rail);
  } else if (!entry.preferred && entry.up_at == Time{}) {
    entry.up_at = now - probation;
    log::info("{} reaches {} through its NIC {}, in place of a rail that does not", rail,
              peer_.text(), path.pair.theirs);
  }
}

void Links::retry_now() {
  if (trouble_.empty()) return;
  trouble_.clear();
  for (const Link* lead : leads_) retry_at_[lead->index()] = {};
  common_.observer.request_tick();
}

void Links::leave() {
  leaving_ = true;
  for (Link& link : links_) link.withdraw();
}

void Links::abandon(bool has_ended) {
  common_.abandoned = true;
  common_.ended = has_ended;
  leave();
}

bool Links::peer_has_left_all() const {
  return std::ranges::all_of(links_, &Link::peer_has_closed);
}

bool Links::settled() const {
  return !links_.empty() && std::ranges::all_of(links_, [&](const Link& link) {
    const PathEntry& entry = paths_[link.path().index];
    if (link.phase() != Link::Phase::idle) return link.takes_chunks() && !entry.doubted_at;
    return !link.invited() && !(link.leads() && entry.wanted);
  });
}

bool Links::any_in(Link::Phase phase) const {
  return std::ranges::any_of(links_, [&](const Link& link) { return link.phase() == phase; });
}

bool Links::other_path_is_up(const Path& path) const {
  return std::ranges::any_of(paths_, [&](const PathEntry& other) {
    return &other.path != &path && other.path.lead->up();
  });
}

std::string Links::describe() const {
  std::string failures;
  for (const Link& link : links_) {
    if (link.last_failure().empty() || link.up() || !link.leads()) continue;
    const Path& path = link.path();
    failures += failures.empty()
                    ? format("last failure, on {}", path.rail.nic().name)
                    : format("; on {} to its NIC {}", path.rail.nic().name, path.pair.theirs);
    failures += ": " + link.last_failure();
  }
  return format("rail {}{}", rails_.name(), failures.empty() ? "" : " (" + failures + ")");
}

std::vector<PathReport> Links::report() const {
  std::vector<PathReport> reports;
  for (const PathEntry& entry : paths_) {
    if (!entry.preferred && entry.up_at == Time{}) continue;
    const PathState trouble = entry.trial_bytes > 0 ? PathState::slow : PathState::down;
    reports.push_back({entry.path.rail.nic().name, entry.path.pair.theirs,
                       entry.reported_down ? trouble : PathState::up, entry.path.sent_bytes,
                       entry.busy, entry.failovers});
  }
  return reports;
}

DrainingLinks::DrainingLinks(Links& links) {
  for (const Link& link : links) {
    if (link.phase() == Link::Phase::draining) links_.emplace_back(&link, link.epoch());
  }
}

bool DrainingLinks::drained() const {
  return std::ranges::none_of(links_, [](const auto& entry) {
    return entry.first->phase() == Link::Phase::draining && entry.first->epoch() == entry.second;
  });
}

}  // namespace weft
