#include "tools/why/job.h"

#include <algorithm>
#include <map>
#include <tuple>

#include "inquiry/judge.h"
#include "report/progress.h"

namespace weft::diagnosis {
namespace {

constexpr Time outdated_after = 5s;

// A counter that has gone down has started again.
template <class Count>
Count growth(Count before, Count now) {
  return now >= before ? now - before : now;
}

double share(Time part, Time whole) {
  return whole > Time{} ? std::min(1.0, std::chrono::duration<double>(part) / whole) : 0;
}

// On a busy host a device's lock may be missed once by chance.
bool is_stuck_in_both(const Report& earlier, const Report& now) {
  for (size_t i = 0; i < std::min(earlier.devices.size(), now.devices.size()); ++i) {
    if (earlier.devices[i].stuck && now.devices[i].stuck) return true;
  }
  return false;
}

bool has_moved(const Report& earlier, const Report& now) {
  return !is_stuck(earlier) && messages_of(now) > messages_of(earlier);
}

bool has_moved(const Dump& dump) { return dump.earlier && has_moved(*dump.earlier, dump.now); }

// When the process is last known to have finished a message or begun an operation, or zero.
Time last_moved(const Dump& dump) {
  Time longest{};
  for (const DeviceReport& device : dump.now.devices) {
    for (const PeerReport& peer : device.peers) longest = std::max(longest, peer.waits.unmoved);
  }
  const Time message = has_moved(dump)    ? dump.earlier->taken
                       : longest > Time{} ? dump.now.taken - longest
                                          : Time{};
  return std::max(message, last_active(dump.now));
}

bool is_still_lost(const Report& report, const Identity& who) {
  return std::ranges::any_of(report.devices, [&](const DeviceReport& device) {
    return std::ranges::any_of(device.peers, [&](const PeerReport& peer) {
      return !peer.lost.empty() && peer.who.key() == who.key();
    });
  });
}

// Trouble that has passed leaves dumps behind, which must not be mixed with those of later trouble.
// A stall may take minutes to spread, and so may the asking of one host after another. So those
// dumps stay for longer, unless a process that had stalled is known to have gone on.
std::vector<const Dump*> current_dumps(std::vector<const Dump*> dumps) {
  std::ranges::stable_sort(dumps, {}, [](const Dump* dump) { return dump->now.taken; });
  Time moved{};
  Time resumed{};
  std::map<Identity::Key, Time> stalled;
  for (const Dump* dump : dumps) {
    const Time time = last_moved(*dump);
    const auto stall = stalled.find(dump->now.who.key());
    moved = std::max(moved, time);
    if (stall != stalled.end() && time > stall->second) resumed = std::max(resumed, time);
    if (dump->reason == DumpReason::stall) stalled[dump->now.who.key()] = dump->now.taken;
  }
  std::erase_if(dumps, [&](const Dump* dump) {
    const bool lasts = dump->reason == DumpReason::asked || dump->reason == DumpReason::stall;
    return dump->now.taken + (lasts ? 10min : outdated_after) < moved ||
           dump->now.taken + outdated_after < resumed;
  });
  return dumps;
}

class Builder {
 public:
  JobGraph build(const std::vector<const Dump*>& dumps) {
    std::map<size_t, const Dump*> last;
    for (const Dump* dump : dumps) {
      if (dump->answered) last[place_of(dump->now.who)] = dump;
    }
    for (const auto& [place, dump] : last) {
      graph_.nodes[place].latest = &dump->now;
      add_losses(place, *dump);
    }
    std::ranges::stable_sort(graph_.losses, {}, &Loss::at);
    choose_views(dumps);
    for (const auto& [place, view] : views_) {
      for (const DeviceReport& device : view.now->devices) {
        for (const PeerReport& peer : device.peers) {
          devices_[{place, place_of(peer.who), peer.pair}] = &device;
        }
      }
    }
    for (const auto& [place, view] : views_) describe(place, view);
    for (const Dump* dump : dumps) {
      if (!dump->answered) mark_unanswered(*dump);
    }
    return std::move(graph_);
  }

 private:
  struct View {
    const Report* earlier = nullptr;
    const Report* now = nullptr;
    DumpReason reason{};
  };

  size_t place_of(const Identity& who) {
    const auto [entry, added] = places_.emplace(who.key(), graph_.nodes.size());
    if (added) graph_.nodes.push_back({who});
    return entry->second;
  }

  // A job that has moved on since a loss has got over it.
  void add_losses(size_t place, const Dump& dump) {
    const Time since = last_moved(dump) - outdated_after;
    for (const RecordedEvent& event : dump.now.events) {
      if (event.kind != EventKind::abort && event.kind != EventKind::lost) continue;
      if (event.at < since && (has_moved(dump) || !is_still_lost(dump.now, event.peer))) continue;
      const size_t peer = event.kind == EventKind::abort ? place : place_of(event.peer);
      graph_.losses.push_back({event.at, dump.now.taken - event.at, place, peer, event.detail});
    }
  }

  void choose_views(const std::vector<const Dump*>& dumps) {
    const Time end = graph_.losses.empty() ? Time::max() : graph_.losses.front().at;
    for (const Dump* dump : dumps) {
      if (!dump->answered) continue;
      const size_t place = place_of(dump->now.who);
      const Report* earlier = dump->earlier ? &*dump->earlier : nullptr;
      if (dump->now.taken < end) {
        views_[place] = {earlier, &dump->now, dump->reason};
      } else if (earlier != nullptr && earlier->taken < end && !views_.contains(place)) {
        views_[place] = {nullptr, earlier, DumpReason::failure};
      }
    }
  }

  void describe(size_t place, const View& view) {
    Node& node = graph_.nodes[place];
    node.now = view.now;
    node.earlier = view.earlier;
    if (is_stuck(*view.now)) {
      if (view.earlier != nullptr && is_stuck_in_both(*view.earlier, *view.now)) {
        node.state = Node::State::stuck;
      }
      return;
    }
    node.state = Node::State::reported;
    const DeviceReport blank;
    double sent = 0;
    double received = 0;
    for (size_t i = 0; i < view.now->devices.size(); ++i) {
      const DeviceReport& device = view.now->devices[i];
      const bool known = view.earlier != nullptr && i < view.earlier->devices.size() &&
                         view.earlier->devices[i].name == device.name;
      add_device(place, known ? view.earlier->devices[i] : blank, device);
      for (const PeerReport& peer : device.peers) {
        sent += peer.sent_bytes;
        received += peer.received_bytes;
      }
    }
    node.only_sends = sent > 4 * received;
    node.moving = view.earlier != nullptr && has_moved(*view.earlier, *view.now);
    for (const Edge& edge : node.edges) {
      if (!edge.awaited.any()) continue;
      const Time unmoved = std::max(edge.unmoved, Time(1));
      node.blocked = node.blocked == Time{} ? unmoved : std::min(node.blocked, unmoved);
    }
    if (node.moving) node.blocked = {};
    const bool asked = view.reason == DumpReason::asked;
    const bool stalled =
        node.blocked >= long_stall || (view.reason == DumpReason::stall && node.blocked > Time(1));
    graph_.asked |= asked;
    graph_.stalled |= stalled;
    graph_.hangs |= stalled || (asked && node.blocked >= short_stall);
  }

  void add_device(size_t place, const DeviceReport& before, const DeviceReport& now) {
    Node& node = graph_.nodes[place];
    const Time watched = growth(before.sampled, now.sampled);
    node.watched = std::max(node.watched, watched);
    node.waiting_share =
        std::max(node.waiting_share, share(growth(before.waiting, now.waiting), watched));
    std::map<std::pair<Identity::Key, uint32_t>, const PeerReport*> earlier;
    for (const PeerReport& peer : before.peers) earlier[{peer.who.key(), peer.pair}] = &peer;
    const PeerReport blank;
    for (const PeerReport& peer : now.peers) {
      if (!peer.lost.empty()) continue;
      const PeerReport* was = earlier[{peer.who.key(), peer.pair}];
      node.edges.push_back(edge_of(place, was != nullptr ? *was : blank, peer, watched));
    }
  }

  Edge edge_of(size_t place, const PeerReport& before, const PeerReport& now, Time watched) const {
    const auto share_of = [&](Time Waits::*wait) {
      return share(growth(before.waits.*wait, now.waits.*wait), watched);
    };
    Edge edge{places_.at(now.who.key()),
              share_of(&Waits::receive),
              share_of(&Waits::data),
              share_of(&Waits::wire),
              now.waits.now,
              now.waits.unmoved,
              now.silence};
    if (const uint64_t messages = growth(before.sent_messages, now.sent_messages)) {
      edge.message_size = growth(before.sent_bytes, now.sent_bytes) / messages;
    }
    const auto theirs = devices_.find({edge.to, place, now.pair});
    for (const PathReport& path : now.paths) {
      const auto found = std::ranges::find_if(before.paths, [&](const PathReport& other) {
        return other.rail == path.rail && other.peer_rail == path.peer_rail;
      });
      const PathReport was = found == before.paths.end() ? PathReport() : *found;
      // Without the peer's report, its rail is taken to be named like ours.
      const bool named = theirs != devices_.end() && path.peer_rail < theirs->second->rails.size();
      edge.paths.push_back(
          {path.rail, named ? theirs->second->rails[path.peer_rail].name : path.rail, path.state,
           growth(was.sent_bytes, path.sent_bytes), growth(was.busy, path.busy)});
    }
    return edge;
  }

  // One that no peer names may be another job's.
  void mark_unanswered(const Dump& dump) {
    const Identity& who = dump.now.who;
    for (auto found = places_.lower_bound({who.host, who.pid, INT32_MIN}); found != places_.end();
         ++found) {
      Node& node = graph_.nodes[found->second];
      if (node.who.host != who.host || node.who.pid != who.pid) break;
      const auto view = views_.find(found->second);
      if (view != views_.end() && view->second.now->taken >= dump.now.taken) continue;
      node = {.who = node.who, .state = Node::State::unanswered, .latest = node.latest};
    }
  }

  JobGraph graph_;
  std::map<Identity::Key, size_t> places_;
  std::map<size_t, View> views_;
  // By owner, peer and PeerReport::pair.
  std::map<std::tuple<size_t, size_t, uint32_t>, const DeviceReport*> devices_;
};

}  // namespace

JobGraph graph_of(const std::vector<const Dump*>& dumps) {
  return Builder().build(current_dumps(dumps));
}

}  // namespace weft::diagnosis
