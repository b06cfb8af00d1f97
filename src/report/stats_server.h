// Hands the process's report to `weft stats` and `weft why`, and writes its dumps.
//
// It listens at the name that host/presence.h gives. A caller of the same user, or root, gets the
// report's text and then the end of the stream; nothing that a caller sends is read. Nothing here
// waits, so a caller who does not read holds nobody up. One thread makes all the calls.
#pragma once

#include <array>
#include <functional>

#include "base/random.h"
#include "base/settings.h"
#include "host/private_descriptor.h"
#include "report/dump_writer.h"

namespace weft {

class StatsServer {
 public:
  // It is called only from `serve` and `finish`.
  using Reporter = std::function<std::vector<DeviceReport>()>;

  StatsServer(const Settings& settings, Reporter reporter, Access access = {});
  ~StatsServer();

  // How many there are in the process. Any thread may call it.
  static int count();

  // Readable when a caller waits. It is -1 in a sandbox that forbids the socket.
  int descriptor() const { return listener_.get(); }
  // Does what is due, and returns the longest that its next turn may be put off.
  Time serve(bool readable);
  // The last turn, at unload or exit. It writes the dump that is still owed, and never throws.
  void finish();

 private:
  struct Caller {
    PrivateDescriptor socket;
    std::string unsent;
    SteadyClock::time_point deadline;
  };

  Report report() const;
  void admit();
  void answer_callers();
  void review();
  void dump_if_requested();
  void delete_dumps_if_recovered(bool ending = false);

  const Reporter reporter_;
  const Access access_;
  const Identity who_ = own_identity();
  const Time started_ = wall_time();
  const uint64_t token_ = random_token();
  const Time first_stall_;
  Time stall_;  // the wait that is worth a dump, which grows
  PrivateDescriptor listener_;
  std::vector<Caller> callers_;

  std::optional<DumpWriter> writer_;              // only with WEFT_DUMP_DIR
  std::array<std::optional<Report>, 2> reviews_;  // the last two, the older first
  SteadyClock::time_point next_review_;
  SteadyClock::time_point next_recovery_check_;
  uint64_t messages_at_dump_ = 0;
  Time active_at_dump_{};
  Time active_at_stall_{};   // tells one stall of the communicators from the next
  bool has_failed_ = false;  // it has lost a peer or aborted, so its dumps stay
  size_t stalled_peers_ = 0;
  size_t lost_peers_ = 0;
  std::array<unsigned, 4> dumps_{};  // for each reason
};

}  // namespace weft
