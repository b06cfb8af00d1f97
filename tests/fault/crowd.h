// Many peers in few processes: each communicator of a process gets a shard, and so is a peer.
#pragma once

#include <deque>

#include "fault/fault.h"

namespace weft::test {

// Enough to bring up the first link, and small enough to need no other.
inline Plan greeting() { return Plan::of({8}); }

// The peers of one process, each connected both ways to the rank at the other end of a channel.
class Crowd {
 public:
  Crowd(Channel& rank, long peers) : settings_{{"WEFT_SHARDS", std::to_string(peers)}} {
    while (std::ssize(plugins_) < peers) plugins_.emplace_back();
    // The rank may time what follows, so each shard first fills its provider's pools.
    for (const Plugin& plugin : plugins_) carry(Duplex(plugin), greeting());
    rank.meet();
    for (const Plugin& plugin : plugins_)
      carry(connections_.emplace_back(rank, plugin), greeting());
  }

  void close_connections() { connections_.clear(); }

 private:
  Environment settings_;
  std::deque<Plugin> plugins_;
  std::deque<Duplex> connections_;
};

// The rank's half of that. Returns how long the connecting took.
inline Seconds meet_crowd(Channel& crowd, long peers, const Plugin& plugin,
                          std::deque<Duplex>& connections) {
  crowd.meet();
  const auto start = Clock::now();
  while (peers-- > 0) carry(connections.emplace_back(crowd, plugin), greeting());
  return since(start);
}

}  // namespace weft::test
