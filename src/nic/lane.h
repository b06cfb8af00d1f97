// A domain and its completion queue: the unit of parallel work. A lane knows nothing of the
// protocol; it posts operations, and turns completions into events.
#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "base/polite_mutex.h"
#include "fabric/stream_listeners.h"
#include "nic/batch_queue.h"
#include "nic/endpoint.h"
#include "nic/op_table.h"
#include "nic/worker.h"

namespace weft {

// What the lanes and rails of one device share.
struct LaneContext {
  const Tuning& tuning;
  const AwakeClock& clock;
  Workers& workers;
  StreamListeners& listeners;
  bool doorbell_due = false;  // an operation waits for `ring_doorbell`; Rails clears this
};

// The holder of the device's lock calls every public function. It also polls the lane, unless the
// lane has a worker. Then the worker does, under the lane's own lock, and operations and events
// pass between the two threads without that lock.
class Lane final : private Worker::Job {
 public:
  // `index` is its place among all the lanes of the device, and `worker` that of its worker, if
  // any.
  Lane(const Nic& nic, unsigned index, std::optional<unsigned> worker, LaneContext& context);
  ~Lane() { stop_worker(); }

  unsigned index() const { return index_; }
  uint64_t retries() const { return retries_.load(std::memory_order_relaxed); }

  // Keeps the worker out, for as long as an endpoint is used directly.
  std::unique_lock<PoliteMutex> hold();
  PoliteMutex* worker_lock() { return has_worker_ ? &mutex_ : nullptr; }
  Domain& domain() { return domain_; }
  // What its worker has thrown since the last call, or "".
  std::string take_worker_error();

  // Throws once the worker has been stopped, which is for good.
  void start_worker();
  void stop_worker();

  // Returns whether a tagged receive is with the provider already. If not, an event will say when.
  bool submit(Op& op, Route& route);
  // Where operations can share a doorbell, the last one that was submitted waits for this call.
  void ring_doorbell() {
    if (last_ != nullptr) post_or_queue(*std::exchange(last_, nullptr));
  }
  // Returns the context for a connected endpoint, whose connecting then ends `op`. The caller holds
  // the lane.
  void* await_connection(Op& op, Route& route);
  // Moves what has happened since the last call into `events`, which is empty.
  void collect(std::vector<Event>& events) {
    if (has_worker_) return published_.take(events);
    ring_doorbell();  // until then, efa-direct holds a lock that polling needs
    poll();
    if (!events_.empty()) events.swap(events_);
  }

  // Takes back what has not been posted, so that Route::chunks_sent is final.
  void withdraw(Route& route);
  // Ends a tagged receive, unless a message has matched it.
  void cancel(Op& op);
  void cancel_receives(Route& route);
  // Every operation on the endpoint then has its last event. Nothing is polled between
  // `before_closing` and the close.
  void close(
      BufferedEndpoint& endpoint, const std::function<void()>& before_closing = [] {});

 private:
  enum class Outcome { posted, failed, must_wait };

  bool work() override;
  int prepare_to_sleep() override;
  int descriptor() const override { return domain_.wait_descriptor(); }
  void on_error(const char* what) noexcept override;

  // Returns whether anything happened.
  bool poll();
  void take_submissions();
  Outcome post_or_queue(Op& op, uint64_t flags = 0);
  void retry(Route& route);
  void post_waiting(List<Op, OnLane>& waiting);
  bool must_wait(const Op& op);
  Outcome try_post(Op& op, uint64_t flags);
  bool read_completions(bool explain_failures = true);
  void read_failure(bool explain);
  bool read_connection_events();
  void finish(Op& op, Event::Type type, uint32_t length = 0);
  void withdraw_waiting(Route& route);
  void publish();

  Domain domain_;
  const Quirks& quirks_;
  const unsigned index_;
  const bool has_worker_;
  const unsigned worker_index_;
  const size_t most_chunks_out_;
  LaneContext& context_;
  bool stopped_ = false;
  Worker* worker_ = nullptr;  // while it drives the lane

  BatchQueue<Op*> submissions_;
  BatchQueue<Event> published_;

  alignas(64) PoliteMutex mutex_;
  OpTable posted_;
  size_t chunks_out_ = 0;
  unsigned connecting_ = 0;
  Op* last_ = nullptr;           // it waits for the doorbell
  List<Route, OnLane> blocked_;  // routes with operations that are not yet posted
  uint64_t turn_ = 1;            // a new one begins with each read of the completion queue
  bool has_posted_ = false;      // anything, since the last poll
  std::vector<Op*> taken_;
  std::vector<Event> events_;
  std::atomic<uint64_t> retries_ = 0;
  std::atomic<bool> has_worker_error_ = false;
  std::array<char, 256> worker_error_{};  // the error may be a lack of memory
};

}  // namespace weft
