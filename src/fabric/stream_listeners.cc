#include "fabric/stream_listeners.h"

#include <fcntl.h>
#include <linux/tcp.h>
#include <netinet/in.h>
#include <poll.h>
#include <rdma/fi_cm.h>
#include <sys/epoll.h>
#include <sys/socket.h>

#include <algorithm>
#include <cstring>

#include "fabric/sockets.h"
#include "host/egress.h"
#include "host/ports.h"

namespace weft {
namespace {

// The provider would keep a caller that says nothing for ever, so we end those ourselves.
constexpr size_t most_strangers = 64;
constexpr Time request_timeout = 5s;
constexpr int request_size = 40;      // the provider's header, and a token
constexpr unsigned most_reads = 256;  // of one listener in one turn of the monitor

void wake_for(int socket, int bytes) {
  setsockopt(socket, SOL_SOCKET, SO_RCVLOWAT, &bytes, sizeof bytes);
}

}  // namespace

// The lock of StreamListeners guards it.
class StreamListeners::Listener {
 public:
  Listener(const Nic& nic, bool bound, int epoll);
  ~Listener();

  bool is_for(const Nic& nic, bool bound) const {
    return name_ == nic.name && format_ == nic.info->addr_format && bound_ == bound;
  }
  const Address& address() const { return address_; }
  bool needs_service() const { return !callers_.empty() || has_backlog(); }
  // Accepts callers and reads their requests. At most `most_silent` callers stay without one.
  std::list<StreamCall> read(size_t most_silent);

 private:
  // It has connected, and the provider has yet to read its request.
  struct Caller {
    PrivateDescriptor socket;
    Address address;
    SteadyClock::time_point since;
    bool dropped = false;
  };

  bool listen(const Nic& nic, uint16_t port);
  bool read_once(std::list<StreamCall>& calls);
  void drop_silent(size_t most);
  void watch(int socket) const;
  bool has_backlog() const;

  const std::string name_;
  const uint32_t format_;  // of its address
  const bool bound_;
  const int epoll_;
  std::list<Caller> callers_;
  PrivateDescriptor socket_;
  Owned<fid_fabric> fabric_;
  Owned<fid_eq> events_;
  Owned<fid_pep> endpoint_;
  Address address_;
};

StreamListeners::Listener::Listener(const Nic& nic, bool bound, int epoll)
    : name_(nic.name),
      format_(nic.info->addr_format),
      bound_(bound),
      epoll_(epoll),
      fabric_(open_fabric(nic)),
      events_(open_event_queue(*fabric_, nic)) {
  take_port(nic.ports, name_, [&](uint16_t port) { return listen(nic, port); });
  if (!socket_) return;
  if (bound && nic.interface) bind_to_nic(socket_.get(), *nic.interface);
  // A peer sends its request only when it is next polled, and the kernel can hold it until then.
  const int seconds = 1;
  setsockopt(socket_.get(), IPPROTO_TCP, TCP_DEFER_ACCEPT, &seconds, sizeof seconds);
  // The provider waits for as many bytes as a request claims to have. Callers inherit this limit.
  const timeval briefly{.tv_usec = 1};
  setsockopt(socket_.get(), SOL_SOCKET, SO_RCVTIMEO, &briefly, sizeof briefly);
  // It would forget, and never close, a caller whose header has nothing behind it.
  wake_for(socket_.get(), request_size);
  watch(socket_.get());
}

// The provider does not close the callers of a listener that closes.
StreamListeners::Listener::~Listener() {
  if (socket_) shutdown(socket_.get(), SHUT_RD);
  std::list<StreamCall> refused;
  for (unsigned reads = 0; reads < most_reads && !callers_.empty(); ++reads) {
    drop_silent(0);
    read_once(refused);
  }
}

bool StreamListeners::Listener::listen(const Nic& nic, uint16_t port) {
  const OwnedInfo info = copy_info(nic.info.get());
  // IPv6 has its port in the same place.
  if (port != 0) static_cast<sockaddr_in*>(info->src_addr)->sin_port = htons(port);
  try {
    const NewSocket made;
    Owned<fid_pep> endpoint = make<fid_pep>(name_, "fi_passive_ep", [&](auto out) {
      return fi_passive_ep(fabric_.get(), info.get(), out, nullptr);
    });
    address_ = name_of(endpoint->fid, nic);
    socket_ = made.borrow(made.of(endpoint->fid, address_));
    check(fi_pep_bind(endpoint.get(), &events_->fid, 0), "fi_pep_bind", name_);
    check(fi_listen(endpoint.get()), "fi_listen", name_);
    endpoint_ = std::move(endpoint);
    return true;
  } catch (const PortInUse&) {
    return false;
  }
}

void StreamListeners::Listener::watch(int socket) const {
  epoll_event event{EPOLLIN | EPOLLET};
  epoll_ctl(epoll_, EPOLL_CTL_ADD, socket, &event);
}

bool StreamListeners::Listener::has_backlog() const {
  pollfd source{socket_.get(), POLLIN, 0};
  return socket_ && poll(&source, 1, 0) > 0 && source.revents == POLLIN;
}

std::list<StreamCall> StreamListeners::Listener::read(size_t most_silent) {
  std::list<StreamCall> calls;
  unsigned reads = 0;
  do {
    drop_silent(most_silent);
  } while (read_once(calls) && ++reads < most_reads);
  return calls;
}

// The provider closes such a caller at its next read.
void StreamListeners::Listener::drop_silent(size_t most) {
  size_t left = callers_.size();
  for (Caller& caller : callers_) {
    if (left-- <= most && SteadyClock::now() - caller.since < request_timeout) return;
    if (!std::exchange(caller.dropped, true)) shutdown(caller.socket.get(), SHUT_RDWR);
  }
}

// Each read of the event queue accepts at most one caller. Returns whether anything happened.
bool StreamListeners::Listener::read_once(std::list<StreamCall>& calls) {
  const bool had_backlog = has_backlog();
  std::optional<NewSocket> made;
  if (socket_) made.emplace();
  ConnectionEvent event = read_connection_event(*events_);

  int freed = -1;
  callers_.remove_if([&](const Caller& caller) {
    if (caller.socket.is_open()) return false;
    freed = freed < 0 ? caller.socket.get() : std::min(freed, caller.socket.get());
    return true;
  });
  const int accepted = made ? made->accepted_at(address_, freed, had_backlog) : -1;
  if (accepted >= 0) {
    callers_.push_back({made->borrow(accepted), peer_of(accepted), SteadyClock::now()});
    fcntl(accepted, F_SETFL, O_NONBLOCK);
    watch(accepted);
  }
  if (!event.request) return accepted >= 0 || freed >= 0;

  const std::string_view from(static_cast<const char*>(event.request->dest_addr),
                              event.request->dest_addrlen);
  PrivateDescriptor socket;
  if (const auto caller = std::ranges::find(callers_, from, &Caller::address);
      caller != callers_.end()) {
    socket = std::move(caller->socket);
    epoll_ctl(epoll_, EPOLL_CTL_DEL, socket.get(), nullptr);
    wake_for(socket.get(), 1);
    callers_.erase(caller);
  }
  // A socket that we have missed would not wake for its last bytes, so its caller has to dial
  // again.
  const uint64_t token = socket || !socket_ ? event.token : 0;
  calls.emplace_back(*endpoint_, std::move(event.request), std::move(socket), token);
  return true;
}

StreamCall::~StreamCall() {
  if (info_) fi_reject(listener_, info_->handle, nullptr, 0);
}

StreamListeners::StreamListeners() : epoll_(epoll_create1(EPOLL_CLOEXEC), "make an epoll set") {}

StreamListeners::~StreamListeners() = default;

Address StreamListeners::expect(const Nic& nic, bool bound, uint64_t token, const void* callee) {
  const std::lock_guard lock(mutex_);
  auto found = std::ranges::find_if(listeners_, [&](auto& one) { return one->is_for(nic, bound); });
  if (found == listeners_.end()) {
    found = listeners_.insert(found, std::make_unique<Listener>(nic, bound, epoll_.get()));
  }
  callees_[token] = callee;
  return (*found)->address();
}

void StreamListeners::forget(uint64_t token) {
  const std::lock_guard lock(mutex_);
  callees_.erase(token);
}

std::list<StreamCall> StreamListeners::take_calls(const void* callee) {
  if (!has_calls_) return {};
  const std::lock_guard lock(mutex_);
  auto taken = calls_.extract(callee);
  has_calls_ = !calls_.empty();
  return taken ? std::move(taken.mapped()) : std::list<StreamCall>();
}

bool StreamListeners::serve() {
  epoll_event events[64];  // only to clear them
  while (epoll_wait(epoll_.get(), events, std::size(events), 0) == std::ssize(events)) {
  }
  const std::lock_guard lock(mutex_);
  bool called = false;
  needs_service_ = false;
  for (const auto& listener : listeners_) {
    for (StreamCall& call : listener->read(most_strangers + callees_.size())) {
      const auto callee = callees_.extract(call.token());
      if (!callee) continue;
      calls_[callee.mapped()].push_back(std::move(call));
      called = has_calls_ = true;
    }
    if (listener->needs_service()) needs_service_ = true;
  }
  return called;
}

}  // namespace weft
