// Which paths to a peer are in use, when each lead joins, and what the log says about them.
//
// The agreement ranks every pair of rails. The preferred pairs are joined at once. The others,
// those of standby rails among them, are tried only while preferred ones fail, and left again when
// these return.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "link/links.h"
#include "report/report.h"

namespace weft {

// The device's lock guards it.
class PathChoice {
 public:
  PathChoice(Links& links, Link::Observer& observer, const Identity& peer)
      : links_(links), observer_(observer), peer_(peer) {}

  // Call it once the links are laid out.
  void begin(Time now);
  void tick(Time now);

  // What the health check has found. A path that is in doubt has others tried in its place.
  void doubt(const Path& path, Time now);
  bool in_doubt(const Path& path) const { return states_[path.index].doubted_at.has_value(); }
  void fail(const Path& path, std::string why);
  // It comes back only once it carries `bytes_per_second`.
  void relieve(const Path& path, std::string why, size_t bytes_per_second);
  void count_busy(const Path& path, Time time) { states_[path.index].busy += time; }

  // Whether every link is in use, or has no reason to join.
  bool settled() const;
  // Why we cannot open an endpoint, while that leaves no link at all.
  const std::string& trouble() const { return trouble_; }
  // Forgets that trouble, and tries again at once.
  void retry_now();
  std::vector<PathReport> report() const;

 private:
  struct State {
    bool wanted = false;
    bool needless = false;  // a path of higher rank works, and uses one of its rails
    bool has_worked = false;
    std::optional<Time> doubted_at;
    size_t trial_bytes = 0;  // after it was found slow
    Time up_at{};
    Time retry_at{};
    unsigned flaps = 0;
    bool reported_down = false;
    uint64_t failovers = 0;
    Time busy{};
  };

  void choose(Time now);
  void join_if_due(const Path& path, Time now);
  void on_fault(const Path& path, const std::string& why, Time now);
  void on_working(const Path& path, Time now);

  Links& links_;
  Link::Observer& observer_;
  const Identity& peer_;
  std::vector<State> states_;  // by path
  Time begun_at_{};
  std::string trouble_;
  bool trouble_reported_ = false;
};

}  // namespace weft
