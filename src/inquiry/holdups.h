// Who waits for whom, across all communicators.
#pragma once

#include "inquiry/groups.h"

namespace weft::diagnosis {

// An operation in which some ranks have long waited.
struct Holdup {
  const RecordedOperation* operation = nullptr;  // as the first of the waiters has it
  Members waiters;
  Members laggards;         // those whose kernels for it have not started
  size_t arrived = 0;       // how many others have started it, the waiters included
  size_t finished = 0;      // and how many of those are through
  bool unreported = false;  // it needs a rank that gave no report, or too early a one

  const Member& waiter() const { return *waiters.front(); }
  Time waited() const { return waiter().worker->taken() - operation->started(); }
  // A server waits like this for its next request.
  bool only_receives() const;
  // Like "rank 1 on node1 has waited 12.0 s in collective 17 (...) on communicator ...".
  std::string text() const;
};

// Each communicator gives its earliest collective in which ranks wait, and each send and receive.
// A wait counts once it has lasted for `patience`, and for all the time that was watched.
std::vector<Holdup> find_holdups(const Groups& groups, Time patience);

// For each worker, whether it is in a circle of waits, or is awaited by one.
std::vector<bool> workers_in_circles(const Groups& groups, const std::vector<Holdup>& holdups);

}  // namespace weft::diagnosis
