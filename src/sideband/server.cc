#include "sideband/server.h"

#include <sys/epoll.h>

#include <algorithm>

#include "base/log.h"
#include "host/egress.h"

namespace weft {
namespace {

// epoll's name for the listeners and the callers. A sideband's is its peer's device.
constexpr uint64_t newcomers = 0;
constexpr size_t most_callers = 64;
constexpr Time time_to_say_hello = 10s;
constexpr Time tick_interval = 10ms;

}  // namespace

SidebandServer::SidebandServer(std::vector<Interface> interfaces, Greeting greeting,
                               std::optional<PortRange> ports)
    : interfaces_(std::move(interfaces)),
      greeting_(std::move(greeting)),
      epoll_(epoll_create1(EPOLL_CLOEXEC), "make an epoll set") {
  if (interfaces_.empty()) {
    throw Error(Status::system_error, "No IP interface is usable: check NCCL_SOCKET_IFNAME");
  }
  wire::SidebandAddresses& addresses = greeting_.hello.addresses;
  interfaces_.resize(std::min(interfaces_.size(), addresses.size()));
  for (size_t i = 0; i < interfaces_.size(); ++i) {
    wire::SidebandAddress& place = addresses.at(i);
    place.address = interfaces_[i].address;
    add_listener(listen_at(place, ports));
    if (!interfaces_[i].shares_subnet) continue;
    if (auto second = listen_beside(listeners_.back(), place, interfaces_[i])) {
      add_listener(std::move(second));
    }
  }
}

void SidebandServer::add_listener(PrivateDescriptor listener) {
  epoll_event event{EPOLLIN | EPOLLET, {.u64 = newcomers}};
  if (epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, listener.get(), &event) != 0) {
    throw_errno("watch a socket");
  }
  listeners_.push_back(std::move(listener));
}

std::shared_ptr<TcpSideband> SidebandServer::open(uint64_t their_device,
                                                  const wire::SidebandAddresses& addresses) {
  std::vector<Destination> destinations;
  for (const wire::SidebandAddress& place : addresses) {
    if (place.port == 0) continue;
    const bool is_ours = std::ranges::count(interfaces_, place.address, &Interface::address) > 0;
    destinations.push_back({place, nullptr, is_ours});
    for (const Interface& ours : interfaces_) {
      if (must_bind(ours, place.address)) destinations.push_back({place, &ours});
    }
  }
  std::ranges::stable_sort(destinations, {}, [&](const Destination& destination) {
    return std::ranges::none_of(interfaces_, [&](const Interface& ours) {
      return ours.has_on_subnet(destination.place.address);
    });
  });
  return std::make_shared<TcpSideband>(epoll_.get(), greeting_, their_device, destinations);
}

std::shared_ptr<Sideband> SidebandServer::call(uint64_t their_device,
                                               const wire::SidebandAddresses& addresses) {
  const std::lock_guard lock(mutex_);
  const auto found = sidebands_.find(their_device);
  if (found != sidebands_.end() && !found->second->over()) return found->second;
  auto sideband = open(their_device, addresses);
  sideband->call();
  return sidebands_[their_device] = sideband;
}

SidebandServer::Changes SidebandServer::take_changes() {
  if (!has_changes_) return {};
  const std::lock_guard lock(mutex_);
  has_changes_ = false;
  return std::exchange(changes_, {});
}

bool SidebandServer::serve(bool readable) {
  epoll_event events[64];
  const int count = readable ? epoll_wait(epoll_.get(), events, std::size(events), 0) : 0;
  const std::lock_guard lock(mutex_);
  bool called = accept_failed_;
  for (int i = 0; i < count; ++i) {
    called |= events[i].data.u64 == newcomers;
    const auto found = sidebands_.find(uint64_t{events[i].data.u64});
    if (found == sidebands_.end()) continue;
    found->second->read();
    found->second->tick();
    // The device reads every sideband now and then, so the list need not be complete.
    if (changes_.tokens.size() < 4096) changes_.tokens.push_back(found->second->token());
    has_changes_ = true;
  }
  callers_.remove_if([&](Caller& caller) { return hear(caller); });
  if (called) accept_callers();
  if (const auto now = SteadyClock::now(); now - ticked_at_ >= tick_interval) {
    ticked_at_ = now;
    std::erase_if(sidebands_, [](const auto& entry) {
      entry.second->tick();
      return entry.second->over();
    });
  }
  return count > 0;
}

void SidebandServer::accept_callers() {
  try {
    for (const PrivateDescriptor& listener : listeners_) {
      while (auto socket = Socket::accept(listener)) {
        socket->watch(epoll_.get(), newcomers);
        if (hear(callers_.emplace_back(Caller{std::move(*socket), SteadyClock::now()}))) {
          callers_.pop_back();
        } else if (callers_.size() > most_callers) {
          callers_.front().socket.reset_on_close();
          callers_.pop_front();
        }
      }
    }
    accept_failed_ = false;
  } catch (const Error& error) {
    if (!std::exchange(accept_failed_, true)) log::warn("{}", error.what());
  }
}

// Returns whether we are done with the caller. A stranger is told nothing.
bool SidebandServer::hear(Caller& caller) {
  Socket& socket = caller.socket;
  while (socket.read()) {
    const auto note = socket.next_note();
    if (!note) continue;
    const auto hello = read_hello(*note, greeting_.hello.from_device);
    if (hello) admit(std::move(socket), *hello, *note);
    return true;
  }
  if (socket.error() == 0 && SteadyClock::now() - caller.since < time_to_say_hello) return false;
  socket.reset_on_close();
  return true;
}

// `note` lies in the socket's buffer, which moves with the socket.
void SidebandServer::admit(Socket socket, const wire::Hello& hello, const wire::Record& note) {
  const auto found = sidebands_.find(hello.from_device);
  if (found != sidebands_.end() && found->second->answers_to(hello)) {
    found->second->attach(std::move(socket), note);
    changes_.tokens.push_back(found->second->token());
  } else if (hello.your_token != 0) {
    return socket.close_orderly();  // it means a sideband that has ended
  } else {
    if (found != sidebands_.end()) found->second->end("it has given up on us, and started over");
    const auto sideband = sidebands_[hello.from_device] = open(hello.from_device, hello.addresses);
    sideband->attach(std::move(socket), note);
    changes_.arrivals.push_back(sideband);
  }
  has_changes_ = true;
}

}  // namespace weft
