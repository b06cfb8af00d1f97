#include "transport/device.h"

#include "base/log.h"
#include "transport/bell.h"
#include "transport/report.h"
#include "transport/teardown.h"

namespace weft {
namespace {

// How often the keeper looks at a device that others are polling, that has been busy, and that is
// idle; and how often it tends one that others are polling.
constexpr Time attended_pace = 2ms;
constexpr Time busy_pace = 500us;
constexpr Time idle_pace = 25ms;
constexpr Time attended_tending = 20ms;
constexpr Time busy_time = 50ms;

// A flush needs no peer, and a send whose every chunk was confirmed waits only for its own lane.
bool may_yet_finish(const Request& request) {
  if (request.kind != Request::Kind::send) return request.kind == Request::Kind::flush;
  const auto& send = static_cast<const Send&>(request);
  return !send.finished && send.chunk_count > 0 && send.confirmed == send.chunk_count;
}

// Where the CPU moves the bytes, a frame or a poll keeps NCCL's thread for long. So after any news
// the thread is first let round its other requests, to collect what is done and to post what can
// share the frame. A small send need not wait for that: NCCL tests one when it has no more to post.
bool may_work_for(Request& request, const Resources& resources) {
  if (!resources.tuning.cpu_copies) return true;
  if (std::exchange(request.news_seen, resources.news) == resources.news) return true;
  return request.kind == Request::Kind::send && static_cast<Send&>(request).finished;
}

}  // namespace

Device::Device(const DevicePlan& plan, const Settings& settings, int traffic_class, Bell& bell)
    : resources_(*this, plan, settings),
      switchboard_(plan, resources_.tuning.offer),
      progress_(resources_, switchboard_),
      bell_(bell) {
  resources_.traffic_class = traffic_class;
  progress_.open_stations();
}

Device::~Device() { stop_threads(); }

void Device::attend() {
  attended_.store(true, std::memory_order_relaxed);
  bell_.ring_if_dozing();
}

Handle Device::listen(uint64_t context, uint64_t token, bool for_notices) {
  auto mailbox = for_notices ? std::make_shared<Mailbox>() : nullptr;
  const Lock lock(mutex_);
  resources_.listeners[token] = {context, std::move(mailbox)};
  Handle handle{.device = switchboard_.device(), .listener = token, .doors = switchboard_.doors()};
  store_text(handle.provider, plan().rails.front().provider);
  handle.pid = getpid();
  return handle;
}

Sender* Device::connect(uint64_t context, const Handle& handle, int traffic_class) {
  Lock lock(mutex_);
  attend();
  auto found = attempts_.find(handle.listener);
  if (found == attempts_.end()) {
    if (traffic_class >= 0) resources_.traffic_class = traffic_class;
    Session& session =
        progress_.session_on(switchboard_.call(handle.device, handle.doors),
                             format("{} (pid {})", handle.doors[0].address.text(), handle.pid));
    session.links().retry_now();
    found = attempts_.emplace(handle.listener, Attempt{context, &session.connect(handle.listener)})
                .first;
  }
  progress_.flush();
  progress_.poll();
  progress_.flush();

  Sender& sender = *found->second.sender;
  Session& session = sender.session();
  if (!sender.connected() && !sender.failed() && session.links().trouble().empty()) {
    lock.unlock();
    std::this_thread::yield();  // the handshake needs other threads
    return nullptr;
  }
  attempts_.erase(found);
  if (sender.connected()) return &sender;
  const Error error = sender.failed() ? sender.failure()
                                      : Error(Status::system_error, "Cannot connect to {}: {}",
                                              session.peer(), session.links().trouble());
  discard(sender);
  throw Error(error);
}

Receiver* Device::accept(uint64_t token) {
  Lock lock(mutex_);
  const auto found = resources_.listeners.find(token);
  if (found == resources_.listeners.end()) {
    throw Error(Status::invalid_argument, "The listener is not open");
  }
  Listener& listener = found->second;
  attend();
  progress_.poll();
  progress_.flush();
  if (!listener.arrivals.empty()) {
    Receiver* receiver = listener.arrivals.front();
    listener.arrivals.pop_front();
    listener.awaited_since.reset();
    return receiver;
  }

  // We do not know who should call, so we cannot tell a dead rank from a late one.
  const Time now = resources_.clock.now();
  if (!listener.awaited_since) listener.awaited_since = now;
  const Time waited = now - *listener.awaited_since;
  const Time limit = resources_.settings.stall_report;
  if (limit > Time{} && waited >= limit && now - accept_reported_at_ >= limit &&
      !std::exchange(listener.reported, true)) {
    accept_reported_at_ = now;
    log::warn("Waiting for {} s in phase accept on rail {}: no peer has connected yet", waited / 1s,
              plan().name());
  }
  lock.unlock();
  std::this_thread::yield();
  return nullptr;
}

Region& Device::register_memory(Connection& connection, RegionRequest request) {
  request.writable = connection.side() == Connection::Side::receiver;
  const Lock lock(mutex_);
  connection.regions.reserve(connection.regions.size() + 1);
  return *connection.regions.emplace_back(&resources_.regions.acquire(request));
}

Status Device::send(Sender& sender, const Buffer& buffer, Request*& request) {
  const Lock lock(mutex_);
  attend();
  const Status status = sender.post(buffer.data, buffer.size, buffer.tag, buffer.region, request);
  if (request == nullptr) progress_.flush();
  return status;
}

Status Device::receive(Receiver& receiver, std::span<const Buffer> buffers, Request*& request) {
  const Lock lock(mutex_);
  attend();
  return receiver.post(buffers, request);
}

Status Device::flush(Receiver& receiver, const Buffer& buffer, Request*& request) {
  if (buffer.region == nullptr || !buffer.region->on_gpu() || !resources_.settings.flush) {
    return Status::success;
  }
  const Lock lock(mutex_);
  if (!receiver.check_buffer(buffer.data, buffer.size, buffer.region))
    return Status::invalid_argument;
  if (receiver.rails_used() == 0) return Status::success;
  request = &progress_.flusher().start(receiver, *buffer.region, buffer.data + buffer.size - 1,
                                       receiver.rails_used());
  return Status::success;
}

// A request that is done is reported before anything else is sent, since the GPU is waiting for it.
// What is left unsent goes with the next call, unless none is certain to come.
Status Device::test(Request& request, bool& done, int* sizes) {
  const Lock lock(mutex_, std::try_to_lock);
  if (!lock) {
    std::this_thread::yield();
    return Status::success;
  }
  attend();
  done = retire_if_done(request, sizes);
  if (!done && may_work_for(request, resources_)) {
    progress_.flush_due();
    done = retire_if_done(request, sizes);
    if (!done) {
      progress_.poll();
      done = retire_if_done(request, sizes);
    }
  }
  if (resources_.open_requests == 0) progress_.flush();
  if (done || !request.connection.failed()) return Status::success;
  return may_yet_finish(request) ? Status::success : request.connection.report();
}

bool Device::retire_if_done(Request& request, int* sizes) {
  switch (request.kind) {
    case Request::Kind::send: {
      auto& send = static_cast<Send&>(request);
      if (!sender_of(send).done(send)) return false;
      if (sizes != nullptr) *sizes = static_cast<int>(send.size);
      sender_of(send).retire(send);
      return true;
    }
    case Request::Kind::receive: {
      auto& receive = static_cast<Receive&>(request);
      if (receive.unfilled > 0) return false;
      if (sizes != nullptr) std::copy_n(receive.sizes.begin(), receive.count, sizes);
      static_cast<Receiver&>(request.connection).retire(receive);
      return true;
    }
    case Request::Kind::flush: {
      auto& flush = static_cast<Flush&>(request);
      if (!flush.done()) return false;
      progress_.flusher().retire(flush);
      return true;
    }
  }
  return false;
}

std::shared_ptr<Mailbox> Device::mailbox_of(uint64_t listener) {
  const Lock lock(mutex_);
  const auto found = resources_.listeners.find(listener);
  if (found == resources_.listeners.end() || !found->second.mailbox) {
    throw Error(Status::invalid_argument, "The listener is not open, or is another table's");
  }
  return found->second.mailbox;
}

void Device::notify(Sender& sender, wire::Bytes notice, bool awaits_reply) {
  const Lock lock(mutex_);
  attend();
  sender.notify(notice, awaits_reply);
}

void Device::on_reply(Sender& sender) {
  const Lock lock(mutex_);
  sender.on_reply();
}

void Device::poll() {
  const Lock lock(mutex_, std::try_to_lock);
  if (!lock) return;
  attend();
  progress_.flush();
  progress_.poll();
}

std::optional<Error> Device::failure_of(const Connection& connection) {
  const Lock lock(mutex_);
  return connection.failed() ? std::optional(connection.failure()) : std::nullopt;
}

bool Device::has_lost_peer(const Connection& connection) {
  const Lock lock(mutex_);
  return connection.lost_peer();
}

void Device::deregister_memory(Connection& connection, Region& region) {
  Teardown(Lock(mutex_), resources_, progress_).deregister(connection, region);
}

void Device::close(Connection& connection) {
  Teardown(Lock(mutex_), resources_, progress_).close(connection);
}

// For a connection that has never had a request.
void Device::discard(Connection& connection) {
  connection.hang_up();
  connection.session().remove(connection);
  progress_.flush();
}

void Device::drop_listener(Listeners::iterator listener) {
  for (Receiver* receiver : listener->second.arrivals) discard(*receiver);
  resources_.listeners.erase(listener);
}

void Device::close_listener(uint64_t token) {
  const Lock lock(mutex_);
  const auto found = resources_.listeners.find(token);
  if (found != resources_.listeners.end()) drop_listener(found);
}

// Established connections stay: a communicator that was split from this one may share them.
void Device::reclaim(uint64_t context) {
  const Lock lock(mutex_);
  for (auto next = resources_.listeners.begin(); next != resources_.listeners.end();) {
    const auto listener = next++;
    if (listener->second.context == context) drop_listener(listener);
  }
  std::erase_if(attempts_, [&](const auto& entry) {
    if (entry.second.context != context) return false;
    discard(*entry.second.sender);
    return true;
  });
}

bool Device::say_farewell() {
  if (!mutex_.try_lock_for(1s)) return false;
  Teardown(Lock(mutex_, std::adopt_lock), resources_, progress_).say_farewell();
  return true;
}

Time Device::keep(bool news) {
  const auto now = SteadyClock::now();
  const bool attended = attended_.exchange(false, std::memory_order_relaxed);
  if (attended || news) active_at_ = now;
  if (news) tended_at_ = {};
  if (attended && now - tended_at_ < attended_tending) return attended_pace;
  if (!mutex_.try_lock_for(1ms)) return attended_pace;

  const Lock lock(mutex_, std::adopt_lock);
  tended_at_ = now;
  progress_.tend();
  mender_.tend(resources_.clock.now());
  if (progress_.take_activity()) active_at_ = now;
  if (attended) return attended_pace;
  return now - active_at_ < busy_time ? busy_pace : idle_pace;
}

void Device::stop_threads() {
  mender_.join();
  const Lock lock(mutex_);
  for (const Rail& rail : resources_.rails) {
    for (const auto& lane : rail.lanes()) lane->stop_worker();
  }
}

DeviceReport Device::report() {
  if (!mutex_.try_lock_for(100ms)) return {.name = plan().name(), .stuck = true};
  const Lock lock(mutex_, std::adopt_lock);
  return report_on(resources_, progress_);
}

}  // namespace weft
