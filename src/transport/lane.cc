#include "transport/lane.h"

#include <rdma/fi_errno.h>
#include <rdma/fi_rma.h>
#include <rdma/fi_tagged.h>

#include "fabric/sever.h"
#include "transport/station.h"
#include "transport/worker.h"

namespace weft {
namespace {

// A provider refuses a post while it connects, and over IP each try may be a fresh attempt to do
// so. After this many refusals with nothing happening in between, the tries are spaced out.
constexpr unsigned eager_retries = 256;
constexpr Time retry_interval = 500us;

// Long enough for what a peer had already sent to arrive.
constexpr Time quiet_time = 30ms;

ssize_t post(Op& op) {
  fid_ep* endpoint = op.route->station->endpoint().get();
  const fi_addr_t peer = op.route->peer;
  switch (op.kind) {
    case Op::Kind::frame_out:
      return fi_send(endpoint, op.data, op.size, op.descriptor, peer, &op.context);
    case Op::Kind::frame_in:
      return fi_recv(endpoint, op.data, op.size, op.descriptor, FI_ADDR_UNSPEC, &op.context);
    case Op::Kind::write:
      return fi_writedata(endpoint, op.data, op.size, op.descriptor, op.stamp, peer, op.address,
                          op.key, &op.context);
    case Op::Kind::tagged_send:
      return fi_tsend(endpoint, op.data, op.size, op.descriptor, peer, op.key, &op.context);
    case Op::Kind::tagged_receive:
      // Frames come first: without them no chunk would ever be sent.
      if (op.route->station->short_of_receives()) return -FI_EAGAIN;
      return fi_trecv(endpoint, op.data, op.size, op.descriptor, FI_ADDR_UNSPEC, op.key, 0,
                      &op.context);
    case Op::Kind::read:
      return fi_read(endpoint, op.data, op.size, op.descriptor, peer, op.address, op.key,
                     &op.context);
  }
  return -FI_EINVAL;
}

Op& op_of(void* context) { return *static_cast<Op::Context*>(context)->op; }

// A provider that does not guard its queue must never have more in flight than fits.
size_t queue_size(const Nic& nic, const Tuning& tuning) {
  if (nic.quirks->over_ip) return 2048;
  const auto bounded = [](size_t size) { return std::min<size_t>(size, 32768); };
  return std::max(tuning.cq_size,
                  bounded(nic.info->tx_attr->size) + bounded(nic.info->rx_attr->size));
}

// Over IP only rxm shares a station, and a link that is still on it has not drained.
Sockets sockets_of(Station& station) {
  Sockets sockets{station.endpoint().address(), {}};
  for (const Route* route : station.routes) {
    if (station.shared() && route->link != nullptr)
      sockets.peers.push_back(station.endpoint().address_of(route->peer));
  }
  return sockets;
}

}  // namespace

Lane::Lane(const Nic& nic, unsigned index, unsigned rail, bool has_worker, const Tuning& tuning)
    : domain_(nic, queue_size(nic, tuning), has_worker),
      index_(index),
      rail_(rail),
      has_worker_(has_worker),
      tuning_(tuning) {
  taken_.reserve(1024);
  events_.reserve(1024);
}

Lane::~Lane() { stop_worker(); }

std::unique_lock<PoliteMutex> Lane::hold() {
  return worker_ ? std::unique_lock(mutex_) : std::unique_lock<PoliteMutex>();
}

void Lane::start_worker() {
  if (has_worker_ && !worker_) worker_ = std::make_unique<Worker>(*this, tuning_);
}

void Lane::stop_worker() { worker_.reset(); }

void Lane::submit(Op& op, Route& route) {
  op.route = &route;
  if (!worker_) return enqueue(op);
  Op* const submission = &op;
  submissions_.put({&submission, 1});
  worker_->wake();
}

void Lane::collect(std::vector<Event>& events) {
  if (has_worker_) return published_.take(events);
  poll();
  if (events_.empty()) return;
  events.insert(events.end(), events_.begin(), events_.end());
  events_.clear();
}

bool Lane::poll() {
  for (Route& route : blocked_) retry(route);
  const bool completed = read_completions();
  if (completed) {
    for (Route& route : blocked_) route.refusals = 0;
  }
  return std::exchange(posted_, false) || completed;
}

void Lane::take_submissions() {
  submissions_.take(taken_);
  for (Op* op : taken_) enqueue(*op);
  taken_.clear();
}

void Lane::enqueue(Op& op) {
  Route& route = *op.route;
  auto& waiting = op.receives() ? route.waiting_receives : route.waiting_sends;
  if (waiting.empty() && try_post(op)) return;
  waiting.push_back(op);
  if (!route.linked()) blocked_.push_back(route);
}

void Lane::retry(Route& route) {
  if (++route.refusals > eager_retries) {
    const auto now = SteadyClock::now();
    if (now < route.retry_at) return;
    route.retry_at = now + retry_interval;
  }
  post_waiting(route.waiting_receives);
  post_waiting(route.waiting_sends);
  if (route.waiting_receives.empty() && route.waiting_sends.empty()) route.unlink();
}

void Lane::post_waiting(List<Op, OnLane>& waiting) {
  while (!waiting.empty() && try_post(waiting.front())) {
  }
}

// Where posting a chunk is copying it, a route posts one and then lets the lane read. So what has
// arrived does not wait behind a whole queue of sends, and is read while it is still in the cache.
bool Lane::take_turn(const Op& op) {
  if (!tuning_.cpu_copies || !op.sends_chunk() || op.size <= tuning_.inline_max) return true;
  return std::exchange(op.route->last_turn, turn_) != turn_;
}

// False if it has to wait for its turn, or for room in the provider.
bool Lane::try_post(Op& op) {
  if (!take_turn(op)) return false;
  Route& route = *op.route;
  const ssize_t result = post(op);
  if (result == -FI_EAGAIN) {
    retries_.store(retries() + 1, std::memory_order_relaxed);
    return false;
  }
  route.refusals = 0;
  posted_ = true;
  if (result != 0) {
    if (route.failure.empty()) route.failure = fi_strerror(static_cast<int>(-result));
    finish(op, Event::Type::failed);
    return true;
  }
  route.posted.push_back(op);
  if (op.sends_chunk()) ++route.chunks_sent;
  if (op.kind == Op::Kind::tagged_receive) events_.push_back({Event::Type::posted, 0, &op});
  return true;
}

bool Lane::read_completions(bool explain_failures) {
  ++turn_;
  fi_cq_data_entry entries[32];
  const ssize_t count = fi_cq_read(domain_.cq(), entries, std::size(entries));
  if (count == -FI_EAVAIL) read_failure(explain_failures);
  for (ssize_t i = 0; i < count; ++i) {
    const fi_cq_data_entry& entry = entries[i];
    if ((entry.flags & FI_REMOTE_WRITE) == 0) {
      if (entry.op_context != nullptr)
        finish(op_of(entry.op_context), Event::Type::done, entry.len);
      continue;
    }
    events_.push_back({Event::Type::landed, entry.data, nullptr});
    if (nic().writes_use_receives() && entry.op_context != nullptr)
      finish(op_of(entry.op_context), Event::Type::done);
  }
  return count > 0 || count == -FI_EAVAIL;
}

// A failure without a context is that of a peer's operation, and the peer deals with it.
void Lane::read_failure(bool explain) {
  FailedCompletion failure = domain_.read_failure(explain);
  if (failure.context == nullptr) return;
  Op& op = op_of(failure.context);
  if (op.route->failure.empty()) op.route->failure = std::move(failure.words);
  finish(op, Event::Type::failed);
}

void Lane::finish(Op& op, Event::Type type, uint32_t value) {
  op.unlink();
  events_.push_back({type, value, &op});
}

void Lane::withdraw_waiting(Route& route) {
  for (Op& op : route.waiting_sends) finish(op, Event::Type::withdrawn);
  for (Op& op : route.waiting_receives) finish(op, Event::Type::withdrawn);
  route.unlink();
}

void Lane::publish() {
  if (!has_worker_ || events_.empty()) return;
  published_.put(events_);
  events_.clear();
}

void Lane::withdraw(Route& route) {
  const auto held = hold();
  submissions_.take(taken_);
  for (Op* op : taken_) {
    if (op->route == &route) {
      finish(*op, Event::Type::withdrawn);
    } else {
      enqueue(*op);
    }
  }
  taken_.clear();
  withdraw_waiting(route);
  publish();
  if (worker_) worker_->wake();
}

void Lane::cancel_receives(Route& route) {
  const auto held = hold();
  for (Op& op : route.posted) {
    if (op.receives()) fi_cancel(&route.station->endpoint().get()->fid, &op.context);
  }
}

// No receive is posted again meanwhile, so the completions do run out.
void Lane::read_until_quiet() {
  for (auto last = SteadyClock::now();; std::this_thread::yield()) {
    const auto now = SteadyClock::now();
    if (read_completions()) {
      last = SteadyClock::now();
    } else if (now - last > quiet_time) {
      return;
    }
  }
}

void Lane::close(std::span<Station* const> stations) {
  const auto held = hold();
  take_submissions();
  std::vector<Sockets> sockets;
  for (Station* station : stations) {
    for (Route* route : station->routes) withdraw_waiting(*route);
    sockets.push_back(sockets_of(*station));
  }
  if (nic().quirks->over_ip) sever(sockets, [this] { read_completions(); });
  if (nic().quirks->drain_before_close) read_until_quiet();
  for (Station* station : stations) station->close();
  // Some providers complete what was under way, and others drop it.
  while (read_completions(false)) {
  }
  for (Station* station : stations) {
    for (Route* route : station->routes) {
      for (Op& op : route->posted) finish(op, Event::Type::withdrawn);
    }
  }
  publish();
}

}  // namespace weft
