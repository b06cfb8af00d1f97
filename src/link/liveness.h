// Tells a silent peer from a slow one, and says when to give up on it.
//
// A peer is blamed only for time in which it was awaited and nothing at all was heard, or in which
// it answered and yet nothing got through.
#pragma once

#include "link/link_health.h"
#include "link/scheduler.h"

namespace weft {

// What a peer can be awaited for. A send that lacks its grant counts as both `send` and `grant`.
enum class Wait : uint8_t { connect, send, receive, grant };

// The device's lock guards it.
class Liveness {
 public:
  Liveness(Links& links, PathChoice& paths, const RecordStream& stream, const Scheduler& scheduler,
           Sideband& sideband, const Settings& settings, const Identity& peer, Time now);

  void await(Wait wait) { ++awaited_[static_cast<size_t>(wait)]; }
  void stop_awaiting(Wait wait, unsigned count = 1) {
    awaited_[static_cast<size_t>(wait)] -= count;
  }
  // A small send waits for the stream to have left up to `position`.
  void await_sending(uint64_t position) { sending_until_ = position; }
  bool awaits_sending() const { return stream_.left() < sending_until_; }

  void on_heard(Time now) { heard_at_ = now; }
  void on_poll_request(Time now);
  void on_answer(Time now);
  // Returns why the peer is to be given up on, if it is. `unused` says that it has no connections.
  std::optional<std::string> check(Time now, Time elapsed, bool unused);

  // "connect", "send" or "receive"; "" while the peer is not awaited.
  std::string_view phase() const;
  Awaited awaited() const;
  // As in LinkHealth.
  Time progress_at() const { return health_.progress_at(); }
  Time heard_at() const { return heard_at_; }
  Time silence(Time now) const { return now - std::max(heard_at_, unawaited_at_); }

 private:
  bool awaits(Wait wait) const { return awaited_[static_cast<size_t>(wait)] > 0; }
  void ping(Time now, Time interval);
  std::optional<std::string> judge(Time waited, bool& reported, std::string_view symptom);

  Links& links_;
  const RecordStream& stream_;
  const Scheduler& scheduler_;
  Sideband& sideband_;
  const Settings& settings_;
  const Identity& peer_;
  LinkHealth health_;

  std::array<unsigned, 4> awaited_{};
  uint64_t sending_until_ = 0;
  Time heard_at_;
  Time unawaited_at_;
  Time used_at_;
  Time pinged_at_{};
  Time poll_requested_at_{};
  Time answer_sent_at_{};
  Time stall_{};  // how long nothing has got through, though the peer answers
  bool stalled_ = false;
  bool silence_reported_ = false;
  bool stall_reported_ = false;
};

}  // namespace weft
