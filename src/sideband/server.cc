#include "sideband/server.h"

#include <sys/epoll.h>

#include <algorithm>

#include "base/log.h"
#include "host/egress.h"

namespace weft {
namespace {

constexpr Time tick_interval = 10ms;
constexpr size_t most_changes = 4096;

}  // namespace

SidebandServer::SidebandServer(SidebandListener& listener, std::vector<Interface> interfaces,
                               std::span<const Interface> in_ipv6, Greeting greeting,
                               std::optional<PortRange> ports)
    : listener_(listener),
      interfaces_(std::move(interfaces)),
      greeting_(std::move(greeting)),
      epoll_(epoll_create1(EPOLL_CLOEXEC), "make an epoll set") {
  if (interfaces_.empty()) {
    throw Error(Status::system_error, "No IP interface is usable: check NCCL_SOCKET_IFNAME");
  }
  wire::SidebandAddresses& addresses = greeting_.hello.addresses;
  interfaces_.resize(std::min(interfaces_.size(), addresses.size()));
  for (size_t i = 0; i < interfaces_.size(); ++i) {
    addresses.at(i) = listener.listen_on(interfaces_[i], ports);
  }
  for (const Interface& second : in_ipv6) {
    if (interfaces_.size() + second_addresses_.size() == addresses.size()) break;
    try {
      second_addresses_.push_back(listener.listen_on(second, ports));
    } catch (const Error& error) {
      log::info("Peers that have only IPv6 cannot call {}: {}", second.name, error.what());
    }
  }
  greeting_.hello.password = listener.privacy().password();
  listener.add(*this);
}

SidebandServer::~SidebandServer() { listener_.remove(*this); }

std::shared_ptr<TcpSideband> SidebandServer::open(uint64_t their_device,
                                                  const wire::SidebandAddresses& addresses,
                                                  const wire::Password& password) {
  std::vector<Destination> destinations;
  for (const wire::SidebandAddress& place : addresses) {
    if (place.port == 0) continue;
    const bool is_ours = std::ranges::count(interfaces_, place.address, &Interface::address) > 0;
    // A link-local address may lie behind any interface that has one.
    const bool link_local = place.address.is_link_local();
    if (!link_local || !interfaces_.front().address.is_link_local()) {
      destinations.push_back({place, nullptr, is_ours});
    }
    for (const Interface& ours : interfaces_) {
      if (link_local ? ours.address.is_link_local() : must_bind(ours, place.address)) {
        destinations.push_back({place, &ours, link_local && is_ours});
      }
    }
  }
  std::ranges::stable_sort(destinations, {}, [&](const Destination& destination) {
    return std::ranges::none_of(interfaces_, [&](const Interface& ours) {
      return ours.has_on_subnet(destination.place.address);
    });
  });
  return std::make_shared<TcpSideband>(epoll_.get(), greeting_, listener_.privacy(), their_device,
                                       password, destinations);
}

Handle SidebandServer::handle(uint64_t listener) const {
  const wire::Hello& hello = greeting_.hello;
  Handle handle{.device = hello.from_device,
                .listener = listener,
                .addresses = hello.addresses,
                .protection = listener_.privacy().protection(hello.password),
                .password = hello.password,
                .pid = hello.pid,
                .second_addresses = static_cast<uint32_t>(second_addresses_.size())};
  std::ranges::copy_backward(second_addresses_, handle.addresses.end());
  return handle;
}

// An address that we cannot reach would never refuse us, and so would hide that a peer has ended.
Handle SidebandServer::as_we_can_call(Handle handle) const {
  if (std::ranges::any_of(interfaces_, &IpAddress::needs_ipv6, &Interface::address)) return handle;
  const size_t seconds = std::min<size_t>(handle.second_addresses, handle.addresses.size() - 1);
  std::ranges::fill(std::span(handle.addresses).last(seconds), wire::SidebandAddress{});
  return handle;
}

wire::Mismatch SidebandServer::our_side(const Handle& handle) const {
  return {handle.device, handle.listener, greeting_.hello.host, greeting_.hello.pid,
          listener_.privacy().protection(handle.password)};
}

std::shared_ptr<Sideband> SidebandServer::call(const Handle& given) {
  const Handle handle = as_we_can_call(given);
  if (const wire::Mismatch ours = our_side(handle); ours.protection != handle.protection) {
    throw Error(Status::invalid_usage, "{}", describe(ours, tell_of_mismatch(handle, ours)));
  }
  const std::lock_guard lock(mutex_);
  const auto found = sidebands_.find(handle.device);
  if (found != sidebands_.end() && !found->second->over()) return found->second;
  auto sideband = open(handle.device, handle.addresses, handle.password);
  sideband->call();
  return sidebands_[handle.device] = sideband;
}

void SidebandServer::refuse(Socket& socket, const wire::Mismatch& theirs) {
  const wire::Mismatch ours = our_side(handle(theirs.listener));
  const std::lock_guard lock(mutex_);
  if (ours.protection == theirs.protection || changes_.refusals.size() == most_changes) return;
  changes_.refusals.emplace_back(theirs.listener, describe(ours, theirs));
  has_changes_ = has_admitted_ = true;
  std::vector<std::byte> note;
  wire::append(note, ours);
  socket.write(note);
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
  for (int i = 0; i < count; ++i) {
    const auto found = sidebands_.find(uint64_t{events[i].data.u64});
    if (found == sidebands_.end()) continue;
    found->second->read();
    found->second->tick();
    // The device reads every sideband now and then, so the list need not be complete.
    if (changes_.tokens.size() < most_changes) changes_.tokens.push_back(found->second->token());
    has_changes_ = true;
  }
  if (const auto now = SteadyClock::now(); now - ticked_at_ >= tick_interval) {
    ticked_at_ = now;
    std::erase_if(sidebands_, [](const auto& entry) {
      entry.second->tick();
      return entry.second->over();
    });
  }
  return std::exchange(has_admitted_, false) || count > 0;
}

// `note` lies in the socket's buffer, which moves with the socket.
void SidebandServer::admit(Socket socket, const wire::Hello& hello, const wire::Record& note) {
  const std::lock_guard lock(mutex_);
  has_admitted_ = true;
  const auto found = sidebands_.find(hello.from_device);
  if (found != sidebands_.end() && found->second->answers_to(hello)) {
    found->second->attach(std::move(socket), note);
    changes_.tokens.push_back(found->second->token());
  } else if (hello.your_token != 0) {
    return socket.close_orderly();  // it means a sideband that has ended
  } else {
    if (found != sidebands_.end()) found->second->end("it has given up on us, and started over");
    const auto sideband = sidebands_[hello.from_device] =
        open(hello.from_device, hello.addresses, hello.password);
    sideband->attach(std::move(socket), note);
    changes_.arrivals.push_back(sideband);
  }
  has_changes_ = true;
}

}  // namespace weft
