#include "link/link_health.h"

#include <algorithm>

namespace weft {
namespace {

// How long something may stay stuck while the peer answers. The path's estimate adds its round
// trips to each. The second and the third are doubled by each recent strike, so that a link
// which is only slow gets its work done in the end.
constexpr Time path_timeout = 1s;        // when nothing at all crosses a path
constexpr Time last_path_timeout = 5s;   // the same, with no other to turn to
constexpr Time stuck_link_timeout = 2s;  // when the path works
constexpr Time probing_timeout = 3s;
constexpr unsigned most_strikes = 4;
constexpr Time strike_memory = 60s;
// The kernel's counts of incoming bytes are read only when nothing else has been heard for so long.
constexpr Time count_after = 50ms;

// A path is measured over this much time for which it was loaded. It is slow if, twice in a row,
// another carried `slowness` times as much for each moment of its own load, and all that are about
// as slow as it carried less than that share of the whole.
constexpr Time measurement = 500ms;
constexpr double slowness = 8;

}  // namespace

void LinkHealth::on_answer(Time now) {
  if (now - answered_at_ > longest_answer_gap()) answering_since_ = now;
  answered_at_ = now;
}

// The part of the time since then in which the peer is known to have been polling.
Time LinkHealth::stuck_for(Time since) const {
  return answered_at_ - std::max(since, answering_since_);
}

Time LinkHealth::stream_progress_at() const {
  const Link* link = stream_.link();
  const bool counted = link != nullptr && link->counts_bytes();
  return std::max(stream_.waiting_since(), counted ? link->delivered_at() : Time{});
}

// TCP goes on bringing the peer's bytes only while its acknowledgements get through to the peer.
Time LinkHealth::progress_at() const {
  Time progress = std::min(stream_progress_at(), delivered_at_);
  for (const Link& link : links_) {
    if (link.counts_bytes()) progress = std::max(progress, link.received_at());
  }
  return progress;
}

Time LinkHealth::stuck_since(const Link& link) const {
  const Time since = std::max(link.progress_at(), idle_at_[link.index()]);
  if (stream_.link() != &link || !link.up()) return since;
  // The peer's acknowledgements may be queued behind its chunks, for as long as those keep coming.
  return std::min(since, std::max({stream_progress_at(), stream_.linked_at(), link.received_at()}));
}

void LinkHealth::count_bytes(Link& link, Time now, bool needed) {
  const bool streams = stream_.link() == &link && stream_.waiting_since() < now;
  if (link.ledger().sending() || streams || link.phase() == Link::Phase::probing) {
    link.count_sent_bytes();
  }
  if (link.phase() == Link::Phase::draining ||
      (needed && now - std::max(link.received_at(), link.path().heard_at) > count_after) ||
      (streams && now - stream_.waiting_since() > count_after)) {
    link.count_received_bytes();
  }
}

bool LinkHealth::check(Time now, Time elapsed, bool needed, bool queued, Time heard_at) {
  if (needed) needed_at_ = now;
  paths_.resize(links_.paths().size(), {.usable_at = now});
  bool suspect = false;
  bool sending = queued;
  for (Link& link : links_) {
    if (link.index() >= idle_at_.size()) idle_at_.resize(link.index() + 1, now);
    count_bytes(link, now, needed);
    const bool sends = link.ledger().sending();
    sending |= sends;
    if (sends || !link.counts_bytes() || !link.leads()) {
      delivered_at_ = std::max(delivered_at_, link.delivered_at());
    }
    const bool probing = link.phase() == Link::Phase::probing && now - needed_at_ < probing_timeout;
    if (!probing && !(link.up() && sends)) idle_at_[link.index()] = now;
    if (link.leads()) suspect |= check_absence(link.path(), now);
    const Time since = stuck_since(link);
    if (now - since <= suspicion) continue;
    suspect = true;
    blame(link, since, now);
  }
  if (!sending) delivered_at_ = now;

  const bool peer_is_polling =
      now - heard_at < links_.timeout(2 * suspicion) && elapsed < suspicion;
  for (const Link* lead : links_.leads()) {
    PathEstimate& estimate = lead->path().estimate;
    estimate.check();
    if (peer_is_polling && lead->up() && estimate.load() > 0)
      choice_.count_busy(lead->path(), elapsed);
  }
  if (links_.leads().size() > 1) compare_speeds(peer_is_polling);
  return suspect;
}

// A path that does not come up, for whatever reason, has others tried in its place.
bool LinkHealth::check_absence(const Path& path, Time now) {
  PathHealth& health = paths_[path.index];
  if (now - struck_at_ > strike_memory) health.strikes = 0;
  const bool in_use = std::ranges::count(links_.leads(), path.lead) > 0;
  if (!in_use || path.lead->up() || now != needed_at_ || choice_.in_doubt(path)) {
    health.usable_at = now;
  }
  if (stuck_for(health.usable_at) > links_.timeout(path_timeout)) choice_.doubt(path, now);
  return now - health.usable_at > suspicion;
}

Time LinkHealth::link_timeout(const Link& link, Time since) const {
  const Path& path = link.path();
  // Without the kernel's counts, a slow link shows no progress until its first chunk has crossed.
  if (!link.counts_bytes()) {
    constexpr size_t first_chunk = 512 << 10;
    const size_t load = link.ledger().unconfirmed_bytes();
    return stuck_link_timeout + static_cast<long>(load + 8 * std::min(load, first_chunk)) * 1us;
  }
  // Where flows compete for a full queue, TCP's backoff can keep one of them out for long.
  // Flows that the plan has dropped compete too, until they have sent what they hold.
  const bool crowded = std::any_of(links_.begin(), links_.end(), [&](const Link& flow) {
    return &flow.path() == &path && !flow.leads() && flow.delivered_at() > since + suspicion;
  });
  return path.estimate.timeout(stuck_link_timeout) * (crowded ? 8 : 1);
}

void LinkHealth::blame(Link& link, Time since, Time now) {
  const Path& path = link.path();
  const PathEstimate& estimate = path.estimate;
  PathHealth& health = paths_[path.index];
  const Time stuck = stuck_for(since);
  if (!link.up()) {
    if (stuck <= links_.timeout(probing_timeout)) return;
    return link.fail(link.loses_large_frames()
                         ? "small packets cross it and large ones do not, so check the MTU of both "
                           "NICs and of every switch port between them"
                         : "nothing answers on it");
  }

  if (path.lead->up() && now - std::max(health.pinged_at, estimate.moved_at()) > suspicion) {
    health.pinged_at = now;
    path.lead->ping();
  }
  const bool alone = !links_.other_path_is_up(path);
  const Time dead = std::min(stuck, answered_at_ - estimate.moved_at());
  if (dead > estimate.timeout(path_timeout) && !choice_.in_doubt(path)) choice_.doubt(path, now);
  if (dead > estimate.timeout(alone ? last_path_timeout * (1 << health.strikes) : path_timeout)) {
    choice_.fail(path, format("nothing has crossed it for {:.1f} s", in_seconds(dead)));
  } else if (stuck > link_timeout(link, since) * (1 << health.strikes) &&
             estimate.moved_at() > since + suspicion && dead < path_timeout) {
    link.fail(format("what was sent on it has not arrived after {:.1f} s", in_seconds(stuck)));
  } else {
    return;
  }
  health.strikes = std::min(health.strikes + 1, most_strikes);
  struck_at_ = now;
}

// Time in which the peer did not poll says nothing about any path.
void LinkHealth::compare_speeds(bool peer_is_polling) {
  for (const Path& path : links_.paths()) {
    const PathEstimate::Throughput window = window_of(path);
    if (peer_is_polling && window.time < measurement) continue;
    PathHealth& health = paths_[path.index];
    health.compared = path.estimate.throughput();
    health.rate = peer_is_polling ? window.rate() : 0;
    if (competes_with_a_fallback(path)) {
      health.slow_times = 0;
    } else if (peer_is_polling && path.lead->up()) {
      compare_speed(path);
    }
  }
}

// Such a path may be crowded out at the NIC that the two share, and is none the worse for that.
bool LinkHealth::competes_with_a_fallback(const Path& path) const {
  return std::ranges::any_of(links_.leads(), [&](const Link* lead) {
    const Path& other = lead->path();
    return &other != &path && lead->up() && !(path.preferred && other.preferred) &&
           (other.pair.ours == path.pair.ours || other.pair.theirs == path.pair.theirs);
  });
}

PathEstimate::Throughput LinkHealth::window_of(const Path& path) const {
  return path.estimate.throughput().since(paths_[path.index].compared);
}

// `fast_rate` stands for the paths that are not yet measured.
bool LinkHealth::adds_much_with_its_like(double rate, double fast_rate) const {
  double slow = 0;
  double all = 0;
  for (const Link* lead : links_.leads()) {
    const double other = lead->up() ? paths_[lead->path().index].rate : 0;
    all += other;
    if (other <= 2 * rate) slow += other;
  }
  return slowness * slow > std::max(all, slow + fast_rate);
}

void LinkHealth::compare_speed(const Path& path) {
  const auto rating_of = [](const Path& of) {
    return static_cast<double>(of.rail.nic().place.megabits_per_second);
  };
  PathHealth& health = paths_[path.index];
  const double own = health.rate;
  for (const Link* lead : links_.leads()) {
    const Path& other = lead->path();
    // A short window may be all burst, so a little time is added to err on the low side.
    PathEstimate::Throughput window = window_of(other);
    window.time += 50ms;
    const double speed = std::max(window.rate(), paths_[other.index].rate);
    // A NIC that says it is slower is expected to be.
    const bool rated = rating_of(path) > 0 && rating_of(other) > rating_of(path);
    const double share = rated ? speed * rating_of(path) / rating_of(other) : speed;
    if (&other == &path || !lead->up() || share <= slowness * own) continue;
    if (adds_much_with_its_like(own, speed)) break;
    if (++health.slow_times < 2) return;
    choice_.relieve(path,
                    format("it carries {:.1f} Mbit/s where {} carries {:.0f}, so check its link "
                           "speed, its cable and its switch port",
                           own * 8e-6, other.rail.nic().name, speed * 8e-6),
                    static_cast<size_t>(share / 4));
    break;
  }
  health.slow_times = 0;
}

}  // namespace weft
