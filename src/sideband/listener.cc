#include "sideband/listener.h"

#include <sys/epoll.h>

#include <algorithm>

#include "base/log.h"
#include "sideband/server.h"

namespace weft {
namespace {

constexpr size_t most_callers = 64;
// With those who have shown in their first message that they know the secret for TLS.
constexpr size_t most_known_callers = 1024;
constexpr size_t most_accepts = 256;  // in one turn of the monitor
constexpr Time time_to_say_hello = 10s;

}  // namespace

SidebandListener::SidebandListener(const Settings& settings, Queries queries)
    : privacy_(settings),
      queries_(std::move(queries)),
      epoll_(epoll_create1(EPOLL_CLOEXEC), "make an epoll set") {}

wire::SidebandAddress SidebandListener::listen_on(const Interface& interface,
                                                  const std::optional<PortRange>& ports) {
  const std::lock_guard lock(mutex_);
  for (const auto& [name, place] : places_) {
    if (name == interface.name && place.address == interface.address) return place;
  }
  wire::SidebandAddress place{};
  add_socket(listen_at(place, interface, ports));
  if (interface.shares_subnet) {
    if (auto second = listen_beside(sockets_.back(), place, interface))
      add_socket(std::move(second));
  }
  return places_.emplace_back(interface.name, place).second;
}

void SidebandListener::add_socket(PrivateDescriptor socket) {
  epoll_event event{EPOLLIN | EPOLLET};
  if (epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, socket.get(), &event) != 0) {
    throw_errno("watch a socket");
  }
  sockets_.push_back(std::move(socket));
}

void SidebandListener::add(SidebandServer& server) {
  const std::lock_guard lock(mutex_);
  servers_[server.greeting().hello.from_device] = &server;
}

void SidebandListener::remove(SidebandServer& server) {
  const std::lock_guard lock(mutex_);
  servers_.erase(server.greeting().hello.from_device);
}

void SidebandListener::serve(bool readable) {
  epoll_event events[64];  // only to clear them
  if (readable) epoll_wait(epoll_.get(), events, std::size(events), 0);
  const std::lock_guard lock(mutex_);
  callers_.remove_if([&](Caller& caller) { return hear(caller); });
  if (readable || accept_failed_) accept_callers();
}

void SidebandListener::accept_callers() {
  try {
    for (const PrivateDescriptor& listener : sockets_) {
      for (size_t count = 1; auto socket = Socket::accept(listener); ++count) {
        socket->watch(epoll_.get(), 0);
        if (hear(callers_.emplace_back(Caller{std::move(*socket), SteadyClock::now()}))) {
          callers_.pop_back();
        } else if (callers_.size() > most_callers) {
          drop_a_caller();
        }
        if (count < most_accepts) continue;
        // The monitor has other work. Renewing the watch reports the rest at its next turn.
        epoll_event event{EPOLLIN | EPOLLET};
        epoll_ctl(epoll_.get(), EPOLL_CTL_MOD, listener.get(), &event);
        break;
      }
    }
    accept_failed_ = false;
  } catch (const Error& error) {
    if (!std::exchange(accept_failed_, true)) log::warn("{}", error.what());
  }
}

void SidebandListener::drop_a_caller() {
  const auto is_unknown = [](const Caller& caller) { return !caller.socket.has_spoken(); };
  auto oldest = callers_.begin();
  if (std::ranges::count_if(callers_, is_unknown) > std::ptrdiff_t{most_callers}) {
    oldest = std::ranges::find_if(callers_, is_unknown);
  } else if (callers_.size() <= most_known_callers) {
    return;
  }
  oldest->socket.reset_on_close();
  callers_.erase(oldest);
}

// Returns whether we are done with the caller. A stranger is told nothing.
bool SidebandListener::hear(Caller& caller) {
  Socket& socket = caller.socket;
  if (!caller.has_begun) {
    const auto first = socket.peek();
    if (first == queries_.first_byte) {
      queries_.take(socket.release());
      return true;
    }
    if (first == TlsSession::first_byte) socket.secure(privacy_.answer());
    caller.has_begun = first.has_value();
  }
  while (caller.has_begun && socket.read()) {
    const auto note = socket.next_note();
    if (!note) continue;
    hand_over(socket, *note);
    return true;
  }
  if (socket.error() == 0 && SteadyClock::now() - caller.since < time_to_say_hello) return false;
  // An orderly close tells a caller with a stale handle that its peer is not here.
  if (socket.tls() == nullptr || socket.error() != EPROTO) socket.reset_on_close();
  return true;
}

void SidebandListener::hand_over(Socket& socket, const wire::Record& note) {
  wire::Bytes body = note.body;
  if (note.type == wire::Type::mismatch) {
    const auto mismatch = wire::take<wire::Mismatch>(body).value_or(wire::Mismatch{});
    const auto server = servers_.find(mismatch.device);
    if (server != servers_.end()) server->second->refuse(socket, mismatch);
    return;
  }
  if (privacy_.encrypts() && socket.tls() == nullptr) return;
  const auto server =
      servers_.find(wire::take<wire::Hello>(body).value_or(wire::Hello{}).to_device);
  const auto hello = server != servers_.end() ? read_hello(note, server->first) : std::nullopt;
  if (hello) server->second->admit(std::move(socket), *hello, note);
}

}  // namespace weft
