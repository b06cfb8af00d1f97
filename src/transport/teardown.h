// Deregistration, closing and abort. NCCL may do any of them with requests in flight, so they have
// to wait, and let go of the device's lock while they do.
#pragma once

#include <functional>
#include <mutex>

#include "base/polite_mutex.h"
#include "transport/progress.h"

namespace weft {

// It lives for one call, and holds the lock for that long.
class Teardown {
 public:
  Teardown(std::unique_lock<PoliteMutex> lock, Resources& resources, Progress& progress)
      : lock_(std::move(lock)), resources_(resources), progress_(progress) {}

  // When these return, nothing touches the buffers concerned.
  void deregister(Connection& connection, Region& region);
  void close(Connection& connection);

  // Sees to it that the peers get what we have reported done, though the process may end now.
  void say_farewell();

 private:
  void wait(const std::function<bool()>& over, Time patience = Time::max());
  void abort(Connection& connection);
  void release(Connection& holder, Region& region);
  Connection* find_user(const Region& region) const;

  std::unique_lock<PoliteMutex> lock_;
  Resources& resources_;
  Progress& progress_;
};

}  // namespace weft
