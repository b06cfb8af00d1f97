// A job as a graph: its processes, and what each has lately spent on each of its peers.
#pragma once

#include <string>
#include <vector>

#include "report/report.h"

namespace weft::diagnosis {

// A path's traffic in the time that was watched.
struct PathUse {
  std::string rail;
  std::string peer_rail;
  PathState state = PathState::up;
  uint64_t bytes = 0;
  Time busy{};
};

// One device's dealings with one peer. Shares are of the time that was watched.
struct Edge {
  size_t to = 0;  // the peer's place in the graph
  double receive_share = 0;
  double data_share = 0;
  double wire_share = 0;
  Awaited awaited;
  Time unmoved{};
  Time silence{};
  uint64_t message_size = 0;  // the mean of those sent
  std::vector<PathUse> paths;
};

struct Node {
  enum class State {
    missing,     // only its peers name it
    unanswered,  // it was asked on its own host
    stuck,       // a call holds one of its devices
    reported,
  };

  Identity who;
  State state = State::missing;
  Time watched{};
  double waiting_share = 0;  // in which it awaited anyone
  bool moving = false;       // a message finished while it was watched
  bool only_sends = false;   // it has always sent far more than it has received
  Time blocked{};            // if it awaits anyone: how long none of them has moved
  std::vector<Edge> edges;
  const Report* now = nullptr;  // the reports that the above is from, if it has any
  const Report* earlier = nullptr;
  const Report* latest = nullptr;  // which may be from after a loss

  bool reported() const { return state == State::reported; }
  std::string name() const { return who.name(); }
};

// A process has lost a peer, or has aborted, in which case it is its own peer.
struct Loss {
  Time at{};
  Time age{};  // when it was reported
  size_t observer = 0;
  size_t peer = 0;
  std::string cause;
};

struct JobGraph {
  std::vector<Node> nodes;
  std::vector<Loss> losses;  // the earliest first
  bool hangs = false;        // someone has been blocked for long enough to ask why
  bool stalled = false;      // and for longer than any step of a healthy job
  bool asked = false;        // so a process that has no report was out of reach, not merely content
};

// If the job has lost a process, the nodes show it as it stood before that: one failure sets off
// the others, and their order says little about what held the job up. It points into the dumps.
JobGraph graph_of(const std::vector<const Dump*>& dumps);

}  // namespace weft::diagnosis
