#include "transport/links.h"

#include <algorithm>

#include "base/log.h"
#include "transport/session.h"

namespace weft {
namespace {

// A path that fails within `probation` of its return is held back, twice as long each time.
constexpr Time probation = 30s;
constexpr Time first_hold = 4s;
constexpr unsigned most_doublings = 4;

constexpr Time rejoin_pause = 10ms;
constexpr Time reopen_pause = 200ms;

}  // namespace

void Links::lay_out(const Terms& terms) {
  for (const RailPair& pair : terms.pairs) {
    Rail& rail = session_.resources().rails[pair.ours];
    Path& path = paths_.emplace_back(Path{rail, pair.theirs});
    for (unsigned i = 0; i <= pair.bulk_links; ++i) {
      Lane& lane = i == 0 ? rail.first_lane() : rail.lane_for_bulk(i - 1);
      Link& link = links_.emplace_back(session_, links_.size(), path, lane);
      by_index_.push_back(&link);
      const bool theirs = pair.one_way && i == (terms.leader ? 2 : 1);
      if (!theirs) (i == 0 ? leads_ : bulk_).push_back(&link);
    }
    path.lead = leads_.back();
  }
}

void Links::want_bulk() {
  if (!std::exchange(bulk_wanted_, true)) session_.resources().needs_tending = true;
}

void Links::tend(Time now) {
  for (Link& link : links_) {
    link.drain(now);
    if (leaving_) continue;
    if (const auto why = link.take_fault()) on_fault(link, *why, now);
    if (link.leads() && link.up() && link.path().reported_down) on_return(link.path(), now);
    if (link.may_join() && wanted(link, now)) join(link, now);
  }
}

bool Links::wanted(const Link& link, Time now) const {
  if (!link.leads()) {
    const bool needed = bulk_wanted_ && std::ranges::count(bulk_, &link) > 0;
    return now >= link.retry_at && (needed || link.invited()) && link.path().lead->up();
  }
  // No path is held back when it is the only hope.
  return now >= link.retry_at || (link.retry_at - now > reopen_pause && !any_in(Link::Phase::up));
}

void Links::join(Link& link, Time now) {
  try {
    link.join();
    trouble_.clear();
  } catch (const Error& error) {
    link.retry_at = now + reopen_pause;
    if (!any_in(Link::Phase::up)) trouble_ = error.what();
    if (std::exchange(trouble_reported_, true)) return;
    log::warn("A link to {} cannot be opened, and will be tried again: {}", session_.peer(),
              error.what());
  }
}

void Links::on_fault(Link& link, const std::string& why, Time now) {
  Path& path = link.path();
  const std::string& rail = path.rail.nic().name;
  // The lead of a dead rail may be idle and look well, so a bulk link's fault is the whole path's.
  // If only bulk links keep failing, the lead carries their chunks for longer each time.
  if (!link.leads()) {
    link.retry_at = now + rejoin_pause * (1 << 2 * std::min(path.flaps, most_doublings));
    if (path.lead->up()) path.lead->fail(why);
    return;
  }
  link.retry_at = now + rejoin_pause;
  if (std::exchange(path.reported_down, true)) return;

  path.flaps = now - path.up_at < probation ? path.flaps + 1 : 0;
  std::string outlook = "no other rail is up, so it is tried again";
  if (other_path_is_up(path)) {
    ++path.rail.counters.failovers;
    outlook = "traffic goes on over the others";
    if (path.flaps > 0) {
      const Time hold = first_hold * (1 << std::min(path.flaps - 1, most_doublings));
      link.retry_at = now + hold;
      outlook += format(", and as it flaps it is held back for {} s", hold / 1s);
    }
  }
  log::warn("Rail {} to {} is down: {}; {}", rail, session_.peer(), why, outlook);
}

void Links::on_return(Path& path, Time now) {
  path.reported_down = false;
  path.up_at = now;
  log::warn("Rail {} to {} is up again", path.rail.nic().name, session_.peer());
}

void Links::retry_now() {
  if (trouble_.empty()) return;
  trouble_.clear();
  for (Link* lead : leads_) lead->retry_at = {};
  session_.resources().needs_tending = true;
}

void Links::leave() {
  leaving_ = true;
  for (Link& link : links_) link.withdraw();
}

bool Links::peer_has_left_all() const {
  return std::ranges::all_of(by_index_, &Link::peer_has_closed);
}

bool Links::any_in(Link::Phase phase) const {
  return std::ranges::any_of(by_index_, [&](const Link* link) { return link->phase() == phase; });
}

bool Links::other_path_is_up(const Path& path) const {
  return std::ranges::any_of(leads_,
                             [&](const Link* lead) { return lead != path.lead && lead->up(); });
}

std::string Links::describe() const {
  std::string text = "rail " + session_.resources().plan.name();
  for (const Link& link : links_) {
    if (link.last_failure().empty() || link.up()) continue;
    return format("{} (last failure, on {}: {})", text, link.path().rail.nic().name,
                  link.last_failure());
  }
  return text;
}

}  // namespace weft
