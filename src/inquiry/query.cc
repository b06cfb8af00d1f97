#include "inquiry/query.h"

#include <netdb.h>
#include <netinet/in.h>
#include <sys/socket.h>

#include <algorithm>
#include <cerrno>

#include "base/status.h"
#include "host/interfaces.h"
#include "report/text_form.h"

namespace weft {
namespace {

constexpr size_t most_calls = 128;
// The process that is called first may be the frozen one. Its neighbours are called after this.
constexpr Time head_start = 500ms;
constexpr Time time_to_connect = 3s;
constexpr Time time_to_answer = 10s;
constexpr size_t largest_answer = 4 * largest_dump;

// A link-local address is tried on the first interface that has one.
unsigned link_local_index() {
  for (const Interface& interface : usable_interfaces()) {
    if (interface.address.is_link_local()) return interface.index;
  }
  return 0;
}

PrivateDescriptor start_connecting(const std::string& address, uint16_t port) {
  const addrinfo hints{.ai_flags = AI_NUMERICHOST};
  addrinfo* found = nullptr;
  if (getaddrinfo(address.c_str(), nullptr, &hints, &found) != 0) return {};
  const std::optional<IpAddress> ip = IpAddress::from(*found->ai_addr);
  freeaddrinfo(found);
  if (!ip) return {};
  sockaddr_storage place{};
  const socklen_t size = ip->to_sockaddr(port, place, ip->is_link_local() ? link_local_index() : 0);
  PrivateDescriptor caller(
      [&] { return socket(place.ss_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0); });
  if (!caller || (connect(caller.get(), reinterpret_cast<sockaddr*>(&place), size) != 0 &&
                  errno != EINPROGRESS))
    return {};
  return caller;
}

}  // namespace

Query::Call::Call(PrivateDescriptor socket, const TlsContext& context, const Target& to)
    : stream(std::move(socket), context, TlsSession::Role::caller,
             query_secret(to.contact.password, to.key)),
      target(to) {}

void Query::start_from(const std::vector<Dump>& dumps) {
  for (const Dump& dump : dumps) local_.insert(dump.now.access.password);
  for (const Dump& dump : dumps) learn_from(dump.now, dump.now.access.key);
}

void Query::learn_from(const Report& report, const std::string& key) {
  for (const DeviceReport& device : report.devices) {
    for (const PeerReport& peer : device.peers) {
      const QueryContact& contact = peer.contact;
      if (!peer.lost.empty() || contact.addresses.empty() || local_.contains(contact.password))
        continue;
      const auto [target, added] = targets_.try_emplace(contact.password, Target{contact, key});
      if (added) hosts_[contact.addresses.front().first].untried.push_back(&target->second);
    }
  }
}

std::vector<Dump> Query::ask(Time patience, const Cancel& cancel) {
  for (const std::string& password : std::exchange(heard_, {})) {
    const auto target = targets_.find(password);
    if (target == targets_.end()) continue;
    hosts_[target->second.contact.addresses.front().first].untried.push_back(&target->second);
  }
  asked_.clear();
  seen_.clear();
  std::vector<Dump> dumps;
  for (const auto deadline = SteadyClock::now() + patience;
       !cancel && !QueryTls::is_ending() && SteadyClock::now() < deadline;) {
    dial_who_is_due();
    if (calls_.empty()) break;
    std::vector<pollfd> sources;
    for (const Call& call : calls_) sources.push_back(call.stream.source());
    poll(sources.data(), sources.size(), cancel_delay.count());
    for (auto call = calls_.begin(); call != calls_.end();) {
      if (!is_done_with(*call, dumps)) {
        ++call;
        continue;
      }
      --hosts_[call->target.contact.addresses.front().first].calls;
      call = calls_.erase(call);
    }
  }
  calls_.clear();
  tls_.reset();
  hosts_.clear();
  return dumps;
}

void Query::dial_who_is_due() {
  const auto now = SteadyClock::now();
  for (auto& [address, host] : hosts_) {
    while (!host.untried.empty() && calls_.size() < most_calls &&
           (host.calls == 0 || now >= host.first_call + head_start)) {
      const Target& target = *host.untried.back();
      host.untried.pop_back();
      if (!heard_.contains(target.contact.password)) dial(target, host);
    }
  }
  std::erase_if(hosts_,
                [](const auto& it) { return it.second.untried.empty() && it.second.calls == 0; });
}

// Any of its addresses may be the one that leads there, so all are tried at once.
void Query::dial(const Target& target, Host& host) {
  if (!tls_) tls_.emplace();
  if (host.calls == 0) host.first_call = SteadyClock::now();
  for (const auto& [address, port] : target.contact.addresses) {
    PrivateDescriptor socket = start_connecting(address, port);
    if (!socket) continue;
    calls_.emplace_back(std::move(socket), tls_->context(), target);
    ++host.calls;
  }
}

bool Query::is_done_with(Call& call, std::vector<Dump>& dumps) {
  const std::string& password = call.target.contact.password;
  if (heard_.contains(password) || (!call.has_asked && asked_.contains(password))) return true;
  const bool goes_on = call.stream.advance();
  if (call.stream.received().ends_with(end_of_answer)) {
    take_answer(call, dumps);
    return true;
  }
  if (!call.has_asked && goes_on && call.stream.is_established()) {
    call.has_asked = true;
    asked_.insert(password);
    call.stream.write(question_.text());
  }
  return !goes_on || call.stream.received().size() > largest_answer ||
         SteadyClock::now() - call.began > (call.has_asked ? time_to_answer : time_to_connect);
}

// Two processes of a host may both have answered for it.
void Query::take_answer(const Call& call, std::vector<Dump>& dumps) {
  std::vector<Dump> answer;
  try {
    answer = parse_answer(call.stream.received());
  } catch (const Error&) {
    return;  // it is past a limit, and the host counts as silent
  }
  for (Dump& dump : answer) {
    Report& report = dump.now;
    if (!report.access.password.empty()) {
      if (local_.contains(report.access.password) || !heard_.insert(report.access.password).second)
        continue;
    } else if (!seen_.emplace(report.who.host, report.who.pid, report.run()).second) {
      continue;
    }
    learn_from(report, call.target.key);
    if (!question_.network) report.devices.clear();
    dumps.push_back(std::move(dump));
  }
}

}  // namespace weft
