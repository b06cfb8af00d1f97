// An open device: what NCCL's calls reach. One lock guards it and all its sessions.
#pragma once

#include <span>

#include "base/polite_mutex.h"
#include "report/report.h"
#include "transport/handle.h"
#include "transport/mender.h"
#include "transport/progress.h"
#include "transport/receiver.h"
#include "transport/sender.h"

namespace weft {

class Bell;

class Device {
 public:
  Device(const DevicePlan& plan, const Settings& settings, int traffic_class, Bell& bell);
  ~Device();

  // Set-up. `context` names the communicator. Null means "not yet".
  Handle listen(uint64_t context, uint64_t token, bool for_notices);
  Sender* connect(uint64_t context, const Handle& handle, int traffic_class);
  Receiver* accept(uint64_t token);

  Region& register_memory(Connection& connection, RegionRequest request);

  // The data path. These leave `request` null when the caller should try again; for a flush, when
  // there is nothing to do.
  Status send(Sender& sender, const Buffer& buffer, Request*& request);
  Status receive(Receiver& receiver, std::span<const Buffer> buffers, Request*& request);
  Status flush(Receiver& receiver, const Buffer& buffer, Request*& request);
  Status test(Request& request, bool& done, int* sizes);

  // For one-sided transfers, whose notices have no request to test.
  std::shared_ptr<Mailbox> mailbox_of(uint64_t listener);
  void notify(Sender& sender, wire::Bytes notice, bool awaits_reply);
  void on_reply(Sender& sender);
  void poll();
  std::optional<Error> failure_of(const Connection& connection);
  bool has_lost_peer(const Connection& connection);

  // Teardown; teardown.h says what it promises.
  void deregister_memory(Connection& connection, Region& region);
  void close(Connection& connection);
  void close_listener(uint64_t token);
  // Ends what a communicator left half made.
  void reclaim(uint64_t context);
  // False if the lock cannot be had, as when a signal handler exits in the middle of a call.
  bool say_farewell();

  // For the keeper.
  Switchboard& switchboard() { return switchboard_; }
  // Tends the device if it needs that and is free. Returns how soon to call again.
  Time keep(bool news);
  // The lines for `weft stats`.
  DeviceReport report();
  // Stops every thread but the keeper.
  void stop_threads();

  const DevicePlan& plan() const { return resources_.plan; }

 private:
  using Lock = std::unique_lock<PoliteMutex>;

  struct Attempt {
    uint64_t context;
    Sender* sender;
  };

  void attend();
  bool retire_if_done(Request& request, int* sizes);
  void discard(Connection& connection);
  void drop_listener(Listeners::iterator listener);

  PoliteMutex mutex_;
  Resources resources_;
  Switchboard switchboard_;
  Progress progress_;
  Mender mender_{mutex_, progress_};
  std::unordered_map<uint64_t, Attempt> attempts_;  // to connect, by the listener's token

  Time accept_reported_at_{};

  Bell& bell_;
  std::atomic<bool> attended_ = false;  // somebody has called since the keeper last looked

  // The keeper's own.
  SteadyClock::time_point tended_at_;
  SteadyClock::time_point active_at_;
};

inline Device& device_of(const Connection& connection) { return connection.resources().device; }

}  // namespace weft
