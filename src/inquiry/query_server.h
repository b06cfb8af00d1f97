// Answers the queries that other hosts put to this process, with the reports of its whole host.
#pragma once

#include <list>
#include <mutex>
#include <thread>

#include "inquiry/neighbours.h"
#include "inquiry/query_stream.h"

namespace weft {

// An answer waits for the monitor's own report, so queries have a thread of their own, which lives
// only while there is a caller. One thread makes all the calls.
class QueryServer {
 public:
  explicit QueryServer(Access access) : access_(std::move(access)) {}
  ~QueryServer() { stop(); }

  // For a caller whose first byte, still unread, is `query_byte`. It never throws.
  void admit(PrivateDescriptor socket);
  // Hangs up on every caller, and ends the thread.
  void stop();

 private:
  struct Caller {
    Caller(PrivateDescriptor socket, const TlsContext& context, const Secret& secret);

    QueryStream stream;
    SteadyClock::time_point deadline;
    bool is_answered = false;
  };

  void run();
  void serve();
  void give_up(const std::exception& error);  // under the lock
  std::vector<PrivateDescriptor> take_arrivals(bool end_if_none);
  bool is_done_with(Caller& caller) const;

  const Access access_;
  Cancel stopping_ = false;
  std::mutex mutex_;  // guards the next two
  std::vector<PrivateDescriptor> arrivals_;
  bool is_running_ = false;
  std::thread thread_;
};

}  // namespace weft
