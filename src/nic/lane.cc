#include "nic/lane.h"

#include <rdma/fi_errno.h>
#include <rdma/fi_rma.h>
#include <rdma/fi_tagged.h>
#include <cstdio>

namespace weft {
namespace {

// A provider refuses a post while it connects, and each try may be a fresh attempt to do so. After
// this many refusals with nothing happening in between, the tries are spaced out. The delay doubles
// every 256 refusals.
constexpr unsigned prompt_retries = 256;
constexpr Time retry_interval = 250us;
constexpr unsigned most_retry_doublings = 6;

ssize_t post(Op& op, void* context, const Quirks& quirks, uint64_t flags) {
  const Route& route = *op.route;
  const iovec bytes{op.data, op.size};
  const fi_rma_iov target{op.address, op.size, op.key};
  const auto rma = [&](fi_addr_t peer, uint64_t data = 0) {
    return fi_msg_rma{&bytes, &op.descriptor, 1, peer, &target, 1, context, data};
  };
  flags |= FI_COMPLETION;
  switch (op.kind) {
    case Op::Kind::frame_out: {
      const fi_msg message{&bytes, &op.descriptor, 1, route.frame_peer, context, 0};
      return fi_sendmsg(route.frame_poster, &message, flags);
    }
    case Op::Kind::frame_to_ring: {
      const fi_msg_rma message = rma(route.frame_peer);
      return fi_writemsg(route.frame_poster, &message, flags);
    }
    case Op::Kind::frame_in:
      return fi_recv(route.poster, op.data, op.size, op.descriptor, FI_ADDR_UNSPEC, context);
    case Op::Kind::connection: break;
    case Op::Kind::tagged_receive:
      return fi_trecv(route.poster, op.data, op.size, op.descriptor, FI_ADDR_UNSPEC, op.key, 0,
                      context);
    case Op::Kind::tagged_send: {
      const fi_msg_tagged message{&bytes, &op.descriptor, 1, route.peer, op.key, 0, context, 0};
      return fi_tsendmsg(route.poster, &message, flags | quirks.send_proof);
    }
    case Op::Kind::write: {
      if (quirks.only_writedata) {
        return fi_writedata(route.poster, op.data, op.size, op.descriptor, op.completion_data,
                            route.peer, op.address, op.key, context);
      }
      const fi_msg_rma message = rma(route.peer, op.completion_data);
      return fi_writemsg(route.poster, &message, flags | FI_REMOTE_CQ_DATA | quirks.write_proof);
    }
    case Op::Kind::plain_write: {
      const fi_msg_rma message = rma(route.peer);
      return fi_writemsg(route.poster, &message, flags | FI_DELIVERY_COMPLETE);
    }
    case Op::Kind::read: {
      const fi_msg_rma message = rma(route.peer);
      return fi_readmsg(route.poster, &message, flags);
    }
  }
  return -FI_EINVAL;
}

// Chunks leave a quarter of a NIC's transmit queue to frames.
size_t most_chunks_out(const Nic& nic) {
  const size_t size = nic.info->tx_attr->size;
  return nic.quirks->connected ? SIZE_MAX : size - size / 4;
}

bool writes_to_contexts(const fi_info& info) {
  return ((info.mode | info.tx_attr->mode | info.rx_attr->mode) & (FI_CONTEXT | FI_CONTEXT2)) != 0;
}

List<Op, OnLane>& queue_for(const Op& op) {
  if (op.sends_frame()) return op.route->waiting_frames;
  return op.receives() ? op.route->waiting_receives : op.route->waiting_chunks;
}

}  // namespace

Lane::Lane(const Nic& nic, unsigned index, std::optional<unsigned> worker, LaneContext& context)
    : domain_(nic, context.tuning.cq_size, worker.has_value()),
      quirks_(*nic.quirks),
      index_(index),
      has_worker_(worker.has_value()),
      worker_index_(worker.value_or(0)),
      most_chunks_out_(most_chunks_out(nic)),
      context_(context),
      posted_(writes_to_contexts(*nic.info)) {
  taken_.reserve(1024);
  events_.reserve(1024);
}

std::unique_lock<PoliteMutex> Lane::hold() {
  return worker_ ? std::unique_lock(mutex_) : std::unique_lock<PoliteMutex>();
}

void Lane::start_worker() {
  if (!has_worker_ || worker_) return;
  if (stopped_) throw Error(Status::invalid_usage, "the process is exiting");
  worker_ =
      &context_.workers.hire(worker_index_, *this, domain_.nic().place.numa_node, context_.tuning);
}

void Lane::stop_worker() {
  stopped_ = true;
  if (std::exchange(worker_, nullptr) != nullptr) context_.workers.release(worker_index_, *this);
}

bool Lane::work() {
  const std::unique_lock lock(mutex_, std::try_to_lock);
  if (!lock || (posted_.empty() && blocked_.empty() && submissions_.empty())) return false;
  const bool submitted = !submissions_.empty();
  if (submitted) {
    take_submissions();
    publish();
  }
  const bool completed = poll();
  publish();
  return submitted || completed;
}

int Lane::prepare_to_sleep() {
  const std::lock_guard lock(mutex_);
  if (!submissions_.empty() || !domain_.may_sleep()) return 0;
  return blocked_.empty() && connecting_ == 0 ? -1 : 1;
}

void Lane::on_error(const char* what) noexcept {
  if (has_worker_error_) return;
  std::snprintf(worker_error_.data(), worker_error_.size(), "%s", what);
  has_worker_error_ = true;
}

std::string Lane::take_worker_error() {
  if (!has_worker_error_) return {};
  std::string error = format("a worker of {} failed: {}", domain_.nic().name, worker_error_.data());
  has_worker_error_ = false;
  return error;
}

// FI_MORE promises another post, so an operation is posted only once the next one is at hand. That
// must be for the same peer: cxi can refuse one peer's posts alone, and rings no doorbell then.
// And frames may have an endpoint of their own.
bool Lane::submit(Op& op, Route& route) {
  op.route = &route;
  if (has_worker_) {
    Op* const submission = &op;
    submissions_.put({&submission, 1});
    if (worker_) worker_->wake();
    return false;
  }
  if (!quirks_.shares_doorbells || op.receives()) return post_or_queue(op) == Outcome::posted;
  context_.doorbell_due = true;
  if (Op* previous = std::exchange(last_, &op)) {
    const bool same_queue =
        previous->route == &route && previous->sends_frame() == op.sends_frame();
    const bool next_can_go = !route.linked() && chunks_out_ + 1 < most_chunks_out_;
    post_or_queue(*previous, same_queue && next_can_go ? FI_MORE : 0);
  }
  return false;
}

bool Lane::poll() {
  for (Route& route : blocked_) retry(route);
  const bool connected = connecting_ > 0 && read_connection_events();
  const bool completed = read_completions() || connected;
  if (completed) {
    for (Route& route : blocked_) route.refusals = 0;
  }
  return std::exchange(has_posted_, false) || completed;
}

void Lane::take_submissions() {
  submissions_.take(taken_);
  for (Op* op : taken_) {
    if (post_or_queue(*op) == Outcome::posted && op->kind == Op::Kind::tagged_receive) {
      events_.push_back({Event::Type::posted, 0, op});
    }
  }
  taken_.clear();
}

[[gnu::flatten, gnu::noinline]] Lane::Outcome Lane::post_or_queue(Op& op, uint64_t flags) {
  Route& route = *op.route;
  const bool behind_others = route.linked() && !queue_for(op).empty();
  const Outcome outcome = behind_others ? Outcome::must_wait : try_post(op, flags);
  if (outcome != Outcome::must_wait) return outcome;
  queue_for(op).push_back(op);
  if (!route.linked()) blocked_.push_back(route);
  return outcome;
}

[[gnu::noinline]] void Lane::retry(Route& route) {
  if (route.refusals >= prompt_retries) {
    const Time now = context_.clock.read_source();
    if (now < route.retry_at) return;
    const unsigned doublings = std::min(route.refusals / prompt_retries, most_retry_doublings);
    route.retry_at = now + retry_interval * (1 << doublings);
  }
  ++route.refusals;
  bool waits = false;
  for (auto* waiting : {&route.waiting_frames, &route.waiting_receives, &route.waiting_chunks}) {
    post_waiting(*waiting);
    waits |= !waiting->empty();
  }
  if (!waits) route.unlink();
}

void Lane::post_waiting(List<Op, OnLane>& waiting) {
  for (Op& op : waiting) {
    const Outcome outcome = try_post(op, 0);
    if (outcome == Outcome::must_wait) return;
    if (outcome == Outcome::posted && op.kind == Op::Kind::tagged_receive) {
      events_.push_back({Event::Type::posted, 0, &op});
    }
  }
}

bool Lane::must_wait(const Op& op) {
  // The receives for frames come first: without them no chunk would ever be sent.
  if (op.kind == Op::Kind::tagged_receive) return op.route->endpoint->short_of_receives();
  if (!op.reaches_peer()) return false;
  if (!quirks_.connected) return chunks_out_ >= most_chunks_out_;
  // Where posting a chunk is copying it, a route posts one and then lets the lane read. So what has
  // arrived does not wait behind a whole queue of sends, and is read while it is in the cache.
  return op.size > context_.tuning.inline_max && std::exchange(op.route->last_turn, turn_) == turn_;
}

Lane::Outcome Lane::try_post(Op& op, uint64_t flags) {
  void* context = must_wait(op) ? nullptr : posted_.add(op);
  if (context == nullptr) return Outcome::must_wait;
  Route& route = *op.route;
  const ssize_t result = post(op, context, quirks_, flags);
  if (result != 0) [[unlikely]] {
    posted_.remove(op);
    if (result == -FI_EAGAIN) {
      retries_.store(retries() + 1, std::memory_order_relaxed);
      return Outcome::must_wait;
    }
    if (route.failure.empty()) route.failure = fi_strerror(static_cast<int>(-result));
    finish(op, Event::Type::failed);
    return Outcome::failed;
  }
  route.refusals = 0;
  has_posted_ = true;
  route.posted.push_back(op);
  if (op.reaches_peer()) {
    ++route.chunks_sent;
    ++chunks_out_;
  }
  return Outcome::posted;
}

bool Lane::read_completions(bool explain_failures) {
  ++turn_;
  fi_cq_data_entry entries[32];
  const ssize_t count = fi_cq_read(domain_.cq(), entries, std::size(entries));
  if (count <= 0) {
    if (count == -FI_EAVAIL) read_failure(explain_failures);
    return count == -FI_EAVAIL;
  }
  for (const fi_cq_data_entry& entry : std::span(entries, count)) {
    auto length = static_cast<uint32_t>(entry.len);
    if ((entry.flags & FI_REMOTE_WRITE) != 0) {
      events_.push_back({Event::Type::landed, length, nullptr, entry.data});
      if (!domain_.nic().writes_use_receives()) continue;
      length = 0;  // the receive that it used up is empty
    }
    if (Op* op = posted_.find(entry.op_context)) finish(*op, Event::Type::done, length);
  }
  return true;
}

// A failure without a context is that of a peer's operation, and the peer deals with it.
[[gnu::cold, gnu::noinline]] void Lane::read_failure(bool explain) {
  FailedCompletion failure = domain_.read_failure(explain);
  Op* op = posted_.find(failure.context);
  if (op == nullptr) return;
  if (op->cancelled) return finish(*op, Event::Type::withdrawn);
  if (failure.words.empty()) failure.words = fi_strerror(failure.error);
  if (op->route->failure.empty()) op->route->failure = std::move(failure.words);
  finish(*op, Event::Type::failed);
}

void* Lane::await_connection(Op& op, Route& route) {
  void* context = posted_.add(op);
  if (context == nullptr) throw Error(Status::system_error, "too many transfers are open at once");
  op.route = &route;
  route.posted.push_back(op);
  ++connecting_;
  if (worker_) worker_->wake();
  return context;
}

[[gnu::noinline]] bool Lane::read_connection_events() {
  for (bool any = false;; any = true) {
    const ConnectionEvent event = read_connection_event(*domain_.connection_events());
    if (event.context == nullptr) return any;
    Op* op = posted_.find(event.context);
    if (op == nullptr) continue;  // the end of a connection shows in its operations
    if (event.error != 0 && op->route->failure.empty())
      op->route->failure = fi_strerror(event.error);
    finish(*op, event.error == 0 ? Event::Type::done : Event::Type::failed);
  }
}

void Lane::finish(Op& op, Event::Type type, uint32_t length) {
  events_.push_back({type, length, &op});  // first, since it may throw
  if (op.slot != nullptr) {
    posted_.remove(op);
    chunks_out_ -= op.reaches_peer();
    connecting_ -= op.kind == Op::Kind::connection;
  }
  op.unlink();
}

void Lane::withdraw_waiting(Route& route) {
  for (auto* waiting : {&route.waiting_frames, &route.waiting_receives, &route.waiting_chunks}) {
    for (Op& op : *waiting) finish(op, Event::Type::withdrawn);
  }
  route.unlink();
}

void Lane::publish() {
  if (!has_worker_ || events_.empty()) return;
  published_.put(events_);
  events_.clear();
}

void Lane::withdraw(Route& route) {
  const auto held = hold();
  ring_doorbell();
  take_submissions();
  withdraw_waiting(route);
  publish();
  if (worker_) worker_->wake();
}

[[gnu::noinline]] void Lane::cancel(Op& op) {
  const auto held = hold();
  take_submissions();
  op.cancelled = true;
  if (op.slot != nullptr) {
    fi_cancel(&op.route->poster->fid, OpTable::name_of(op));
  } else if (op.linked()) {
    finish(op, Event::Type::withdrawn);
  }
  publish();
  if (worker_) worker_->wake();
}

void Lane::cancel_receives(Route& route) {
  for (Op& op : route.posted) {
    if (op.receives() && !op.cancelled) cancel(op);
  }
}

void Lane::close(BufferedEndpoint& endpoint, const std::function<void()>& before_closing) {
  const auto held = hold();
  ring_doorbell();
  take_submissions();
  for (Route* route : endpoint.routes()) withdraw_waiting(*route);
  endpoint.prepare_to_close([this] { return read_completions(); });
  before_closing();
  endpoint.close();
  // Some providers complete what was under way, and others drop it.
  while (read_completions(false)) {
  }
  for (Route* route : endpoint.routes()) {
    for (Op& op : route->posted) finish(op, Event::Type::withdrawn);
  }
  publish();
}

}  // namespace weft
