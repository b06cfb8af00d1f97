// A domain and its completion queue: the unit of parallel work. A lane knows nothing of the
// protocol; it posts operations, and turns completions into events.
//
// The holder of the device's lock calls every public function. It also polls the lane, unless the
// lane has a worker. Then the worker does, under the lane's own lock, and operations and events
// pass between the two threads without that lock.
#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <vector>

#include "base/polite_mutex.h"
#include "fabric/domain.h"
#include "transport/handover.h"
#include "transport/op.h"
#include "transport/tuning.h"

namespace weft {

class Worker;

class Lane {
 public:
  // `index` is its place among all the lanes of the device.
  Lane(const Nic& nic, unsigned index, unsigned rail, bool has_worker, const Tuning& tuning);
  ~Lane();

  const Nic& nic() const { return domain_.nic(); }
  unsigned index() const { return index_; }
  unsigned rail() const { return rail_; }
  bool has_worker() const { return has_worker_; }
  uint64_t retries() const { return retries_.load(std::memory_order_relaxed); }

  // Keeps the worker out, for as long as the domain or anything in it is used directly.
  std::unique_lock<PoliteMutex> hold();
  Domain& domain() { return domain_; }

  void start_worker();
  void stop_worker();

  void submit(Op& op, Route& route);
  // Appends what has happened since the last call.
  void collect(std::vector<Event>& events);

  // Takes back what has not been posted, so that Route::chunks_sent is final.
  void withdraw(Route& route);
  void cancel_receives(Route& route);
  // Closes the endpoints. Every operation on them then has its last event.
  void close(std::span<Station* const> stations);

 private:
  friend class Worker;

  // Returns whether anything happened.
  bool poll();
  void take_submissions();
  void enqueue(Op& op);
  void retry(Route& route);
  void post_waiting(List<Op, OnLane>& waiting);
  bool try_post(Op& op);
  bool take_turn(const Op& op);
  bool read_completions(bool explain_failures = true);
  void read_failure(bool explain);
  void read_until_quiet();
  void finish(Op& op, Event::Type type, uint32_t value = 0);
  void withdraw_waiting(Route& route);
  void publish();

  Domain domain_;
  const unsigned index_;
  const unsigned rail_;
  const bool has_worker_;
  const Tuning& tuning_;
  std::unique_ptr<Worker> worker_;

  Handover<Op*> submissions_;
  Handover<Event> published_;

  alignas(64) PoliteMutex mutex_;
  List<Route, OnLane> blocked_;  // routes with operations that are not yet posted
  uint64_t turn_ = 1;            // a new one begins with each read of the completion queue
  bool posted_ = false;          // anything, since the last poll
  std::vector<Op*> taken_;
  std::vector<Event> events_;
  std::atomic<uint64_t> retries_ = 0;
};

}  // namespace weft
