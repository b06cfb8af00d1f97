#include "device/device.h"

#include "base/log.h"
#include "base/random.h"
#include "device/monitor.h"

namespace weft {
namespace {

// How often the monitor looks at a device that others are polling, that has been busy, and that is
// idle; and how often it ticks one that others are polling.
constexpr Time polled_pace = 2ms;
constexpr Time busy_pace = 500us;
constexpr Time idle_pace = 25ms;
constexpr Time polled_tick_interval = 20ms;
constexpr Time busy_time = 50ms;
// How long a silent peer is awaited by a close, and by the exit, whose wait covers a failover.
constexpr Time close_patience = 300ms;
constexpr Time exit_patience = 2500ms;

std::vector<Nic> with_standbys(std::vector<Nic> rails, const std::vector<Nic>& standbys) {
  rails.insert(rails.end(), standbys.begin(), standbys.end());
  return rails;
}

// Other fabrics rely on the IP network over which NCCL itself starts.
std::vector<Interface> sideband_interfaces(std::span<const Nic> nics) {
  std::vector<Interface> interfaces;
  for (const Nic& nic : nics) {
    if (nic.interface) interfaces.push_back(*nic.interface);
  }
  return interfaces.empty() ? usable_interfaces() : interfaces;
}

// Nothing listens unasked on an address that the Internet may reach.
std::vector<Interface> second_sideband_interfaces(std::span<const Nic> nics) {
  std::vector<Interface> interfaces;
  for (const Nic& nic : nics) {
    const auto& second = nic.in_ipv6 ? nic.in_ipv6->interface : std::nullopt;
    if (second && second->address.is_unique_local()) interfaces.push_back(*second);
  }
  return interfaces;
}

Greeting greeting_of(const DevicePlan& plan, const wire::Offer& offer) {
  const Identity us = own_identity();
  wire::Hello hello{wire::magic, wire::version, random_token()};
  hello.offer = offer;
  wire::store_text(hello.host, us.host);
  wire::store_text(hello.job, us.job);
  hello.pid = us.pid;
  hello.rank = us.rank;
  return {hello, plan.nccl_values};
}

}  // namespace

Device::Device(const DevicePlan& plan, const std::vector<Nic>& standbys, const Settings& settings,
               unsigned cpus, int traffic_class, Monitor& monitor)
    : plan_(plan),
      settings_(settings),
      nics_(with_standbys(plan.rails, standbys)),
      tuning_(tune(nics_, standbys.size(), cpus, settings)),
      server_(monitor.sideband_listener(), sideband_interfaces(nics_),
              second_sideband_interfaces(nics_), greeting_of(plan, tuning_.offer), settings.ports),
      monitor_(monitor.wakeup()),
      stack_({.nics = nics_,
              .tuning = tuning_,
              .settings = settings,
              .hello = server_.greeting().hello,
              .nccl_values = server_.greeting().nccl_values,
              .clock = clock_,
              .traffic_class = traffic_class,
              .resources = monitor.resources(),
              .first_tag = random_token(),
              .owner = this}) {}

Device::~Device() { stop_threads(); }

// ---- Set-up

Handle Device::listen(uint64_t context, uint64_t token, bool for_group) {
  const Lock lock(mutex_);
  if (for_group) {
    stack_.group_listeners[token];
  } else {
    stack_.listeners[token] = {context};
  }
  Handle handle = server_.handle(token);
  wire::store_text(handle.provider, nics_.front().provider);
  return handle;
}

Peer& Device::peer_at(const Handle& handle) {
  Peer& peer =
      stack_.peers.peer_on(server_.call(handle), {handle.addresses[0].address.text(), handle.pid});
  peer.retry_now();
  return peer;
}

Sender* Device::connect(uint64_t context, const Handle& handle, int traffic_class) {
  Lock lock(mutex_);
  note_call();
  auto found = attempts_.find(handle.listener);
  if (found == attempts_.end()) {
    if (traffic_class >= 0) stack_.rails.set_traffic_class(traffic_class);
    Sender& sender = Connections::of(peer_at(handle)).connect(handle.listener);
    found = attempts_.emplace(handle.listener, Attempt{context, &sender}).first;
  }
  stack_.peers.send_all();
  stack_.peers.poll();
  stack_.peers.send_all();

  Sender& sender = *found->second.sender;
  const std::string& trouble = sender.peer().trouble();
  if (!sender.connected() && !sender.failed() && trouble.empty()) {
    lock.unlock();
    std::this_thread::yield();  // the handshake needs other threads
    return nullptr;
  }
  attempts_.erase(found);
  aborted_ = false;
  if (sender.connected()) return &sender;
  const Error error = sender.failed() ? sender.failure()
                                      : Error(Status::system_error, "Cannot connect to {}: {}",
                                              sender.peer().identity().text(), trouble);
  discard(sender);
  throw Error(error);
}

Receiver* Device::accept(uint64_t token) {
  Lock lock(mutex_);
  const auto found = stack_.listeners.find(token);
  if (found == stack_.listeners.end()) {
    throw Error(Status::invalid_argument, "The listener is not open");
  }
  Listener& listener = found->second;
  note_call();
  stack_.peers.poll();
  stack_.peers.send_all();
  if (!listener.arrivals.empty()) {
    Receiver* receiver = listener.arrivals.front();
    listener.arrivals.pop_front();
    listener.awaited_since.reset();
    return receiver;
  }
  if (!listener.refusal.empty()) {
    throw Error(Status::invalid_usage, "{}", std::exchange(listener.refusal, ""));
  }
  warn_if_late(listener);
  lock.unlock();
  std::this_thread::yield();
  return nullptr;
}

// We do not know who should call, so we cannot tell a dead rank from a late one.
void Device::warn_if_late(Listener& listener) {
  const Time now = clock_.now();
  if (!listener.awaited_since) listener.awaited_since = now;
  const Time waited = now - *listener.awaited_since;
  const Time limit = settings_.stall_report;
  if (limit == Time{} || waited < limit || now - accept_reported_at_ < limit ||
      std::exchange(listener.reported, true)) {
    return;
  }
  accept_reported_at_ = now;
  log::warn("Waiting for {} s in phase accept on rail {}: no peer has connected yet", waited / 1s,
            plan_.name());
}

void Device::while_registering(Lock& lock, const std::function<void()>& call) {
  if (nics_.front().quirks->registering == Registering::alone) return call();
  lock.unlock();
  call();
  lock.lock();
}

Region& Device::register_memory(Connection& connection, RegionRequest request) {
  Lock lock(mutex_);
  request.writable = connection.takes_writes();
  // A flush is a read.
  request.readable = connection.side() == Connection::Side::receiver && request.memory.gpu >= 0;
  connection.regions.reserve(connection.regions.size() + 1);
  Region* region = stack_.regions.share(request);
  if (region == nullptr) {
    std::unique_ptr<Region> made;
    while_registering(lock,
                      [&] { made = std::make_unique<Region>(stack_.rails.registrar(), request); });
    region = &stack_.regions.add(std::move(made));
  }
  return *connection.regions.emplace_back(region);
}

Status Device::flush(Receiver& receiver, const Buffer& buffer, Request*& request) {
  if (buffer.region == nullptr || !buffer.region->on_gpu() || !settings_.flush) {
    return Status::success;
  }
  // NCCL 2.21 to 2.23 may name a range that runs past the region. A read of any byte of it will do.
  const Memory& memory = buffer.region->request().memory;
  const Buffer byte{std::min(buffer.data + buffer.size, memory.data + memory.size) - 1, 1, 0,
                    buffer.region};
  const Lock lock(mutex_);
  if (!receiver.check_buffer(byte)) return Status::invalid_argument;
  request = receiver.flush(*byte.region, byte.data);
  return Status::success;
}

// ---- In the background

void Device::tick() {
  const SidebandServer::Changes changes = server_.take_changes();
  for (const auto& sideband : changes.arrivals) stack_.peers.peer_on(sideband, {"unknown"});
  for (const uint64_t token : changes.tokens) stack_.peers.request_tick(token);
  for (const auto& [token, why] : changes.refusals) {
    if (stack_.listeners.contains(token)) stack_.listeners[token].refusal = why;
  }
  stack_.tick();
  opener_.tick();
  for (onesided::Group& group : stack_.groups) {
    group.watch_gpu_work(clock_.now(), settings_);
  }
}

Time Device::visit(bool news) {
  const auto now = SteadyClock::now();
  const bool polled = called_.exchange(false, std::memory_order_relaxed);
  if (polled || news) active_at_ = now;
  if (news) ticked_at_ = {};
  if (polled && now - ticked_at_ < polled_tick_interval) return polled_pace;
  if (!mutex_.try_lock_for(1ms)) return polled_pace;

  const Lock lock(mutex_, std::adopt_lock);
  ticked_at_ = now;
  tick();
  // The target of a one-sided write gets no completion, though over TCP it has to poll.
  if (stack_.peers.take_activity() || !stack_.groups.empty()) active_at_ = now;
  if (polled) return polled_pace;
  return now - active_at_ < busy_time ? busy_pace : idle_pace;
}

bool Device::wait(Lock& lock, const std::function<bool()>& over, Time patience) {
  const auto start = SteadyClock::now();
  for (Time waited{}; !over(); waited = SteadyClock::now() - start) {
    if (waited >= patience) return false;
    tick();
    if (over()) break;
    lock.unlock();
    std::this_thread::yield();
    if (waited >= 200us) std::this_thread::sleep_for(100us);
    lock.lock();
  }
  return true;
}

DeviceReport Device::report() {
  if (!mutex_.try_lock_for(100ms)) return {.name = plan_.name(), .stuck = true};
  const Lock lock(mutex_, std::adopt_lock);
  return stack_.peers.report();
}

void Device::stop_threads() {
  opener_.stop();
  const Lock lock(mutex_);
  stack_.rails.stop_workers();
  stopped_ = tuning_.workers > 0 || nics_.front().quirks->drain_before_close;
  stopped_at_ = SteadyClock::now();
}

// An exit handler that runs after ours may wait for traffic, and nothing watches the peers any
// more. Most processes have ended before this time is up.
[[gnu::cold, gnu::noinline]] Status Device::test_without_threads(Request& request, bool& done,
                                                                 int* sizes) {
  constexpr Time time_to_exit = 3s;
  if (SteadyClock::now() - stopped_at_ > time_to_exit) {
    request.connection.fail(Status::invalid_usage,
                            "A request cannot finish, since the process is exiting and Weft's "
                            "threads have ended: destroy communicators before exit");
  }
  return test_request(stack_.peers, request, done, sizes);
}

// ---- Teardown

// Every wait here that has no patience is bounded by the deadlines of draining links.
void Device::abort(Lock& lock, Connection& connection) {
  if (connection.has_open_requests()) aborted_ = true;
  const DrainingLinks draining = connection.abort();
  stack_.peers.send_all();
  wait(lock, [&] { return draining.drained() && !connection.copying(); });
  connection.drop_transfers();
}

void Device::deregister_memory(Connection& connection, Region& region) {
  Lock lock(mutex_);
  const auto times = std::ranges::count(connection.regions, &region);
  if (times == 0) {
    throw Error(Status::invalid_argument, "The memory handle was not registered on this comm");
  }
  if (times == 1 && region.busy() && connection.uses(region)) abort(lock, connection);
  release(lock, connection, region);
}

// A comm may use a region that was registered through another.
void Device::release(Lock& lock, Connection& holder, Region& region) {
  while (region.busy() && stack_.regions.has_one_holder(region)) {
    for (const auto& [token, peer] : stack_.peers.all()) {
      Connection* user = Connections::of(*peer).find_user(region);
      if (user == nullptr) continue;
      ++user->pins;
      abort(lock, *user);
      --user->pins;
      break;  // the table of peers may have changed meanwhile
    }
    wait(lock, [&] { return !stack_.rails.flusher().abandon(region); });
  }
  holder.regions.erase(std::ranges::find(holder.regions, &region));
  std::unique_ptr<Region> ending = stack_.regions.release(region);
  if (ending) while_registering(lock, [&] { ending.reset(); });
}

void Device::deliver(Lock& lock, Peer& peer, const std::function<bool()>& delivered) {
  const Time since = clock_.tick();
  wait(lock, [&] { return delivered() || peer.has_delivery_stalled(since, close_patience); });
}

void Device::close(Connection& connection) {
  Lock lock(mutex_);
  abort(lock, connection);
  if (connection.side() == Connection::Side::receiver) {
    wait(lock, [&] { return !static_cast<Receiver&>(connection).abandon_flushes(); });
  }
  while (!connection.regions.empty()) release(lock, connection, *connection.regions.back());
  deliver(lock, connection.peer(), [&] {
    return !connection.lingers() && connection.peer().has_stream_up_to(connection.must_deliver());
  });
  wait(lock, [&] { return connection.pins == 0; });
  Connections::of(connection.peer()).remove(connection);
}

// For a connection that has never had a request.
void Device::discard(Connection& connection) {
  connection.abort();
  Connections::of(connection.peer()).remove(connection);
  stack_.peers.send_all();
}

void Device::drop_listener(Listeners::iterator listener) {
  for (Receiver* receiver : listener->second.arrivals) discard(*receiver);
  stack_.listeners.erase(listener);
}

void Device::close_listener(uint64_t token) {
  const Lock lock(mutex_);
  stack_.group_listeners.erase(token);
  const auto found = stack_.listeners.find(token);
  if (found != stack_.listeners.end()) drop_listener(found);
}

// Established connections stay: a communicator that was split from this one may share them.
void Device::reclaim(uint64_t context) {
  const Lock lock(mutex_);
  for (auto next = stack_.listeners.begin(); next != stack_.listeners.end();) {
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
  const Lock lock(mutex_, lock_patience);
  if (!lock) return false;
  farewell_at_ = clock_.tick();
  if (stack_.pools.open_requests > 0) aborted_ = true;
  for (const auto& [token, peer] : stack_.peers.all()) {
    if (peer->failed()) continue;
    Parcels::of(*peer).copies.stop();
    peer->spill();
    peer->say_goodbye();
  }
  return true;
}

bool Device::wait_for_peers(Lock& lock, const std::function<bool(Peer&)>& over, Time patience) {
  const auto is_over = [&](const auto& entry) { return over(*entry.second); };
  return wait(
      lock, [&] { return std::ranges::all_of(stack_.peers.all(), is_over); }, patience);
}

void Device::await_farewell(bool job_was_aborted) {
  Lock lock(mutex_);
  // The sideband may have died with a rail, and be as slow to recover as the links are.
  wait_for_peers(lock, [&](Peer& peer) {
    return (Parcels::of(peer).copies.empty() && peer.has_stream_up_to(peer.must_deliver())) ||
           peer.has_delivery_stalled(farewell_at_, exit_patience);
  });
  // What the kernel has outlives us, but what a NIC has yet to deliver does not.
  if (!job_was_aborted) stack_.peers.await_acknowledgements();
}

void Device::leave(bool job_was_aborted) {
  Lock lock(mutex_);
  wait_for_peers(lock, [&](Peer& peer) { return job_was_aborted || !peer.awaits_sending(); });
  // Some providers cannot close an endpoint to which peers are still sending.
  if (!nics_.front().quirks->drain_before_close) return;
  for (const auto& [token, peer] : stack_.peers.all()) peer->leave();
  wait_for_peers(lock, &Peer::has_left, drain_time);
}

}  // namespace weft
