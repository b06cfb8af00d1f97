// Finds the links to a peer that are dead, stuck or far too slow.
//
// A link is blamed only for time in which the peer kept answering poll requests on the sideband. So
// a peer that is frozen or busy never costs a link.
#pragma once

#include <vector>

#include "link/path_choice.h"
#include "link/record_stream.h"

namespace weft {

// The device's lock guards it.
class LinkHealth {
 public:
  LinkHealth(Links& links, PathChoice& paths, const RecordStream& stream)
      : links_(links), choice_(paths), stream_(stream) {}

  // The present state is taken to have lasted for `elapsed`. `needed` says that the peer is
  // awaited, `queued` that chunks wait for a link, and `heard_at` when the peer last gave any sign
  // of life. Returns whether it should be sent a poll request.
  bool check(Time now, Time elapsed, bool needed, bool queued, Time heard_at);
  void on_answer(Time now);
  Time answered_at() const { return answered_at_; }
  // When our records and our chunks both last got further, or none were under way.
  Time progress_at() const;

  static constexpr Time suspicion = 200ms;  // without progress, before a poll request
  Time longest_answer_gap() const { return links_.timeout(750ms); }

 private:
  struct PathHealth {
    Time pinged_at{};
    Time usable_at{};                   // when it was last up, or not needed
    unsigned strikes = 0;               // times that it was given up on for silence, lately
    PathEstimate::Throughput compared;  // up to the last comparison of speeds
    double rate = 0;                    // in its last measurement
    unsigned slow_times = 0;            // in a row
  };

  void count_bytes(Link& link, Time now, bool needed);
  Time stream_progress_at() const;
  Time stuck_since(const Link& link) const;
  Time stuck_for(Time since) const;
  void blame(Link& link, Time since, Time now);
  Time link_timeout(const Link& link, Time since) const;
  bool check_absence(const Path& path, Time now);
  void compare_speeds(bool peer_is_polling);
  PathEstimate::Throughput window_of(const Path& path) const;
  bool competes_with_a_fallback(const Path& path) const;
  bool adds_much_with_its_like(double rate, double fast_rate) const;
  void compare_speed(const Path& path);

  Links& links_;
  PathChoice& choice_;
  const RecordStream& stream_;
  std::vector<Time> idle_at_;  // by link: when it last had nothing to do
  std::vector<PathHealth> paths_;
  Time needed_at_{};
  Time answered_at_{};
  Time answering_since_{};
  Time struck_at_{};
  Time delivered_at_{};
};

}  // namespace weft
