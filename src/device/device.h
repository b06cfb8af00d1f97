// An open device: what NCCL's calls reach. It adds the lock, the sockets and the waiting to a
// Stack.
#pragma once

#include <functional>

#include "device/rail_opener.h"
#include "device/stack.h"
#include "fabric/inventory.h"
#include "message/progress.h"
#include "sideband/server.h"
#include "wire/handle.h"

namespace weft {

class Monitor;

// How long a `test` waits for the device's lock. NCCL's one-sided threads poll without a pause, and
// would keep out one that only tried.
inline constexpr std::chrono::microseconds test_patience{50};
// And how long an exit waits for any lock.
inline constexpr std::chrono::seconds lock_patience{1};

// Any thread may call it. One lock guards its stack.
class Device {
 public:
  using Lock = std::unique_lock<PoliteMutex>;

  // `cpus` is as for `tune`.
  Device(const DevicePlan& plan, const std::vector<Nic>& standbys, const Settings& settings,
         unsigned cpus, int traffic_class, Monitor& monitor);
  ~Device();

  const DevicePlan& plan() const { return plan_; }
  const Settings& settings() const { return settings_; }

  // Set-up. `context` names the communicator. Null means "not yet".
  Handle listen(uint64_t context, uint64_t token, bool for_group);
  Sender* connect(uint64_t context, const Handle& handle, int traffic_class);
  Receiver* accept(uint64_t token);
  Region& register_memory(Connection& connection, RegionRequest request);

  // The data path. These leave `request` null when the caller should try again; for a flush, when
  // there is nothing to do.
  Status send(Sender& sender, const Buffer& buffer, Request*& request) {
    const std::lock_guard lock(mutex_);
    note_call();
    return post_send(stack_.peers, sender, buffer, request);
  }
  Status receive(Receiver& receiver, std::span<const Buffer> buffers, Request*& request) {
    const std::lock_guard lock(mutex_);
    note_call();
    return post_receive(stack_.peers, receiver, buffers, request);
  }
  Status flush(Receiver& receiver, const Buffer& buffer, Request*& request);
  Status test(Request& request, bool& done, int* sizes) {
    if (!mutex_.try_lock_for(test_patience)) return Status::success;
    const std::lock_guard lock(mutex_, std::adopt_lock);
    note_call();
    if (stopped_) [[unlikely]]
      return test_without_threads(request, done, sizes);
    return test_request(stack_.peers, request, done, sizes);
  }

  // NCCL may call these with requests in flight. When they return, nothing touches the buffers.
  void deregister_memory(Connection& connection, Region& region);
  void close(Connection& connection);
  void close_listener(uint64_t token);
  // Ends what a communicator left half made.
  void reclaim(uint64_t context);
  // Sees to it that the peers get what we have reported done, though the process may end now. False
  // if the lock cannot be had, as when a signal handler exits in the middle of a call.
  bool say_farewell();
  // Whether the program has given up on requests, and has not connected since.
  bool was_aborted() const { return aborted_; }
  // Then waits for the peers to acknowledge it, for as long as bytes move.
  void await_farewell(bool job_was_aborted);
  // Then waits for the peers that would lose sends, as it would for a request, and leaves all.
  void leave(bool job_was_aborted);

  // For the monitor.
  SidebandServer& sideband_server() { return server_; }
  // Ticks the device if it needs that and is free. Returns how soon to call again.
  Time visit(bool news);
  bool was_called() const { return called_; }
  DeviceReport report();
  // Stops every thread but the monitor.
  void stop_threads();

  // For one-sided groups, which hold the lock while they use the stack.
  PoliteMutex& mutex() { return mutex_; }
  // NCCL's thread and the GPU agents pass the lock to and fro, and hold it for less time than it
  // takes to wake a thread. So this spins for a while before it sleeps.
  Lock lock_promptly() {
    if (!mutex_.try_lock_for(std::chrono::milliseconds(1))) mutex_.lock();
    return {mutex_, std::adopt_lock};
  }
  Stack& stack() { return stack_; }
  Time now() const { return clock_.now(); }
  Peer& peer_at(const Handle& handle);
  // Marks the device as polled, so that the monitor stands back. The monitor says that it is asleep
  // and then reads the mark, so with a weaker store each could miss the other. Most calls find the
  // mark set, and pay for no barrier.
  void note_call() {
    if (!called_.load(std::memory_order_relaxed)) called_ = true;
    monitor_.wake_if_asleep();
  }
  // Runs `call`, which makes or ends registrations. They are slow, so it lets go of the lock
  // meanwhile if the provider allows that.
  void while_registering(Lock& lock, const std::function<void()>& call);
  // Moves the device along until `over`, letting go of the lock in between. Returns `over()`.
  bool wait(Lock& lock, const std::function<bool()>& over, Time patience = Time::max());
  // Waits until the peer has what was sent, by the word of `delivered`, for as long as bytes move.
  void deliver(Lock& lock, Peer& peer, const std::function<bool()>& delivered);

 private:
  struct Attempt {
    uint64_t context;
    Sender* sender;
  };

  Status test_without_threads(Request& request, bool& done, int* sizes);
  void tick();
  bool wait_for_peers(Lock& lock, const std::function<bool(Peer&)>& over,
                      Time patience = Time::max());
  void warn_if_late(Listener& listener);
  void abort(Lock& lock, Connection& connection);
  void release(Lock& lock, Connection& holder, Region& region);
  void discard(Connection& connection);
  void drop_listener(Listeners::iterator listener);

  const DevicePlan& plan_;
  const Settings& settings_;
  const std::vector<Nic> nics_;  // the standbys come last
  const Tuning tuning_;
  SidebandServer server_;
  Wakeup& monitor_;
  std::atomic<bool> called_ = false;  // since the monitor last looked

  PoliteMutex mutex_;
  AwakeClock clock_;
  Stack stack_;
  RailOpener opener_{mutex_, stack_.rails, clock_};
  std::unordered_map<uint64_t, Attempt> attempts_;  // to connect, by the listener's token
  Time accept_reported_at_{};
  Time farewell_at_{};
  std::atomic<bool> aborted_ = false;
  bool stopped_ = false;  // the threads have ended, and traffic needs them
  SteadyClock::time_point stopped_at_;

  // The monitor's own.
  SteadyClock::time_point ticked_at_;
  SteadyClock::time_point active_at_;
};

inline Device& device_of(const Connection& connection) {
  return *static_cast<Device*>(connection.pools().owner);
}

}  // namespace weft
