#include "link/link_health.h"

#include <algorithm>

namespace weft {
namespace {

// How long something may stay stuck while the peer answers. The longer two are doubled by each
// recent strike, so that a link which is only slow gets its work done in the end.
constexpr Time path_patience = 1s;       // when nothing at all crosses a path
constexpr Time last_path_patience = 5s;  // the same, with no other to turn to
constexpr Time link_patience = 2s;       // when the path works; plus the time for its load
constexpr Time probing_patience = 3s;
constexpr unsigned most_strikes = 4;
constexpr Time strike_memory = 60s;

// A path is slow if, twice in a row, it was loaded for half of `measurement` or more, and another
// carried `slowness` times as much for each moment that it was busy.
constexpr Time measurement = 1s;
constexpr size_t telling_load = 128 << 10;
constexpr double slowness = 8;

// A healthy link may be very slow, and shows no progress until its first chunk has crossed.
Time time_for(size_t load) {
  constexpr size_t first_chunk = 512 << 10;
  return static_cast<long>(load) * 1us + static_cast<long>(std::min(load, first_chunk)) * 8us;
}

}  // namespace

void LinkHealth::on_answer(Time now) {
  if (now - answered_at_ > longest_answer_gap) answering_since_ = now;
  answered_at_ = now;
}

// The part of the time since then in which the peer is known to have been polling.
Time LinkHealth::stuck_for(Time since) const {
  return answered_at_ - std::max(since, answering_since_);
}

Time LinkHealth::stuck_since(const Link& link) const {
  const Time since = std::max(link.progress_at(), idle_at_[link.index()]);
  if (stream_.link() != &link || !link.up()) return since;
  // The peer's acknowledgements may be queued behind its chunks, for as long as those keep landing.
  return std::min(since,
                  std::max({stream_.waiting_since(), stream_.linked_at(), link.landed_at()}));
}

bool LinkHealth::check(Time now, Time elapsed, bool needed, bool queued, Time heard_at) {
  if (needed) needed_at_ = now;
  bool suspect = false;
  bool sending = queued;
  for (Link& link : links_) {
    if (link.index() == idle_at_.size()) idle_at_.push_back(now);
    if (link.path().index == paths_.size()) paths_.push_back({.usable_at = now});
    sending |= link.sending();
    delivered_at_ = std::max(delivered_at_, link.confirmed_at());
    const bool probing =
        link.phase() == Link::Phase::probing && now - needed_at_ < probing_patience;
    if (!probing && !(link.up() && link.sending())) idle_at_[link.index()] = now;
    if (link.leads()) suspect |= check_absence(link.path(), now);

    const Time since = stuck_since(link);
    if (now - since <= suspicion) continue;
    suspect = true;
    blame(link, since, now);
  }
  if (!sending) delivered_at_ = now;
  if (sending && now - heard_at < 2 * suspicion && elapsed < suspicion) measure(elapsed);
  return suspect;
}

// A path that does not come up, for whatever reason, has others tried in its place.
bool LinkHealth::check_absence(const Path& path, Time now) {
  PathHealth& health = paths_[path.index];
  if (now - struck_at_ > strike_memory) health.strikes = 0;
  const bool in_use = std::ranges::count(links_.leads(), path.lead) > 0;
  if (!in_use || path.lead->up() || now != needed_at_ || links_.in_doubt(path)) {
    health.usable_at = now;
  }
  if (stuck_for(health.usable_at) > path_patience) links_.doubt(path, now);
  return now - health.usable_at > suspicion;
}

void LinkHealth::blame(Link& link, Time since, Time now) {
  const Path& path = link.path();
  PathHealth& health = paths_[path.index];
  const Time stuck = stuck_for(since);
  if (!link.up()) {
    if (stuck <= probing_patience) return;
    return link.fail(link.loses_large_frames()
                         ? "small packets cross it and large ones do not, so check the MTU of both "
                           "NICs and of every switch port between them"
                         : "nothing answers on it");
  }
  if (path.lead->up() && now - std::max(health.pinged_at, path.heard_at) > suspicion) {
    health.pinged_at = now;
    path.lead->ping();
  }

  const bool alone = !links_.other_path_is_up(path);
  const Time dead = std::min(stuck, answered_at_ - path.heard_at);
  const Time for_load = time_for(link.unconfirmed_bytes());
  if (dead > path_patience && !links_.in_doubt(path)) links_.doubt(path, now);
  if (dead > (alone ? last_path_patience * (1 << health.strikes) : path_patience)) {
    links_.fail_path(path, format("nothing has crossed it for {:.1f} s", in_seconds(dead)));
  } else if (stuck > (link_patience + for_load) * (1 << health.strikes) &&
             path.heard_at > since + suspicion) {
    link.fail(format("what was sent on it has not arrived after {:.1f} s", in_seconds(stuck)));
  } else {
    return;
  }
  health.strikes = std::min(health.strikes + 1, most_strikes);
  struck_at_ = now;
}

void LinkHealth::measure(Time elapsed) {
  std::array<size_t, wire::max_links> loads{};  // by path
  for (const Link& link : links_) {
    if (link.up()) loads[link.path().index] += link.unconfirmed_bytes();
  }
  bool complete = false;
  for (const Link* lead : links_.leads()) {
    const size_t load = loads[lead->path().index];
    if (load == 0) continue;
    PathHealth& health = paths_[lead->path().index];
    links_.count_busy(lead->path(), elapsed);
    health.busy += elapsed;
    if (load >= telling_load) health.loaded += elapsed;
    complete |= health.busy >= measurement;
  }
  if (!complete) return;
  for (const Link* lead : links_.leads()) compare_speed(lead->path());
  for (const Link& link : links_) {
    PathHealth& health = paths_[link.path().index];
    health.bytes_before = link.path().sent_bytes;
    health.busy = health.loaded = {};
  }
}

void LinkHealth::compare_speed(const Path& path) {
  PathHealth& health = paths_[path.index];
  if (health.loaded < measurement / 2 || !path.lead->up()) return;
  // In bytes a second. Busy time is sampled, so a little is added to err on the low side.
  const auto speed_of = [&](const Path& of, Time busy) {
    return static_cast<double>(of.sent_bytes - paths_[of.index].bytes_before) / in_seconds(busy);
  };
  const auto rating_of = [](const Path& of) {
    return static_cast<double>(of.rail.nic().place.megabits_per_second);
  };
  const double own = speed_of(path, health.loaded);
  for (const Link* lead : links_.leads()) {
    const Path& other = lead->path();
    const double speed = speed_of(other, paths_[other.index].busy + 50ms);
    // A NIC that says it is slower is expected to be.
    const bool rated = rating_of(path) > 0 && rating_of(other) > rating_of(path);
    const double share = rated ? speed * rating_of(path) / rating_of(other) : speed;
    if (&other == &path || !lead->up() || share <= slowness * own) continue;
    if (++health.slow_times < 2) return;
    links_.relieve(path,
                   format("it carries {:.1f} Mbit/s where {} carries {:.0f}, so check its link "
                          "speed, its cable and its switch port",
                          own * 8e-6, other.rail.nic().name, speed * 8e-6),
                   static_cast<size_t>(share / 4));
    break;
  }
  health.slow_times = 0;
}

}  // namespace weft
