// What moves a device along, on whichever thread holds its lock: the events of its lanes go to the
// sessions, and now and then everything slow is tended.
#pragma once

#include <memory>
#include <unordered_map>

#include "transport/flusher.h"
#include "transport/session.h"
#include "transport/switchboard.h"

namespace weft {

class Progress {
 public:
  Progress(Resources& resources, Switchboard& switchboard);
  ~Progress();

  // By their tokens.
  const std::unordered_map<uint64_t, std::unique_ptr<Session>>& sessions() const {
    return sessions_;
  }
  Session& session_on(std::shared_ptr<Line> line, std::string peer);
  Flusher& flusher() { return flusher_; }

  // The data path.
  void flush() {
    for (Control& control : resources_.unflushed) control.flush();
  }
  void flush_due() {
    for (Control& control : resources_.unflushed) {
      if (control.due()) control.flush();
    }
  }
  void poll();

  // Notes, timers and recovery.
  void tend();
  // Whether anything has happened since the last call.
  bool take_activity() { return std::exchange(active_, false); }

  // Shared stations are opened on demand, and again after each replacement.
  bool lacks_station(Time now) const;
  void open_stations();

 private:
  bool handle_events();
  void handle(const Event& event);
  void on_frame(FrameOp& frame, const Event& event);
  void on_written(uint64_t stamp_bits);
  void close_stations(Time now);
  void open_station(Rail& rail);

  Resources& resources_;
  Switchboard& switchboard_;
  std::vector<Lane*> lanes_;
  std::vector<Event> events_;
  std::unordered_map<uint64_t, std::unique_ptr<Session>> sessions_;
  Flusher flusher_;
  Time reopen_at_{};

  bool active_ = false;
};

}  // namespace weft
