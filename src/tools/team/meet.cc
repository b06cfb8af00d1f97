// A guest sends "<its rank, or any> <terms>". The hub answers "<guest's rank> <hub's rank>" once
// the team is complete, or at once with '!' and a refusal.
#include "tools/team/meet.h"

#include <netdb.h>
#include <netinet/in.h>

#include <algorithm>
#include <cerrno>
#include <list>
#include <memory>
#include <thread>

#include "base/settings_values.h"
#include "base/status.h"
#include "config.h"
#include "host/interfaces.h"
#include "tools/output.h"

namespace weft {
namespace {

// A guest greets as soon as it has connected, so these limits touch only other callers.
constexpr size_t longest_greeting = 16 << 10;
constexpr size_t most_strangers = 256;
constexpr size_t most_accepts_at_once = 64;
constexpr size_t most_complaints = 16;

struct Root {
  std::string host;
  uint16_t port = 0;
  std::vector<IpAddress> addresses;

  std::string text() const { return format("{} port {}", printable(host), port); }
};

uint16_t port_of_job(const std::string& job) {
  unsigned offset = 0;
  for (const unsigned char c : job) offset = (offset * 31 + c) % 997;
  return default_port + offset;
}

Root find_root(const Meeting& meeting) {
  const std::optional<HostAndPort> given = parse_host_and_port(meeting.root);
  if (!given) {
    throw Error(Status::invalid_argument, "--root takes HOST or HOST:PORT, not '{}'",
                printable(meeting.root));
  }
  Root root{given->host, given->port.value_or(port_of_job(meeting.job))};

  const addrinfo hints{.ai_socktype = SOCK_STREAM};
  addrinfo* first = nullptr;
  if (const int error = getaddrinfo(root.host.c_str(), nullptr, &hints, &first)) {
    throw Error(Status::system_error, "cannot find the host '{}': {}", printable(root.host),
                gai_strerror(error));
  }
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner(first, freeaddrinfo);
  for (const addrinfo* entry = first; entry != nullptr; entry = entry->ai_next) {
    if (const auto address = IpAddress::from(*entry->ai_addr)) root.addresses.push_back(*address);
  }
  return root;
}

// Debian gives a host's own name the address 127.0.1.1, and the other hosts know it by another.
IpAddress listening_address(const Root& root, const IpAddress& address) {
  const sockaddr_in any{.sin_family = AF_INET};
  const bool own_name = address.text().starts_with("127.") && address.text() != root.host &&
                        !root.host.starts_with("localhost");
  return own_name ? *IpAddress::from(reinterpret_cast<const sockaddr&>(any)) : address;
}

// Empty if the root is another host, or another process here was first.
std::optional<Descriptor> try_listening(const Root& root) {
  for (const IpAddress& address : root.addresses) {
    sockaddr_storage storage;
    const unsigned length = listening_address(root, address).to_sockaddr(root.port, storage);
    std::optional<Descriptor> listener = open_socket(storage.ss_family);
    if (!listener) continue;
    const int on = 1;
    setsockopt(listener->get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
    if (bind(listener->get(), reinterpret_cast<sockaddr*>(&storage), length) == 0 &&
        listen(listener->get(), SOMAXCONN) == 0) {
      return listener;
    }
    if (errno == EADDRINUSE) break;
  }
  return std::nullopt;
}

std::string full_terms(const Meeting& meeting) {
  return format("weft " PACKAGE_VERSION " {} --ranks {}{}{}", meeting.terms, meeting.size,
                meeting.job.empty() ? "" : " in job ", meeting.job);
}

class Reception {
 public:
  Reception(const Meeting& meeting, Descriptor listener)
      : meeting_(meeting), listener_(std::move(listener)), guests_(meeting.size) {}

  Team gather() {
    const auto deadline = SteadyClock::now() + meeting_.patience;
    while (seated_ < meeting_.size && SteadyClock::now() < deadline) {
      const bool more_callers = accept_some();
      for (auto it = strangers_.begin(); it != strangers_.end();) {
        it = hear(*it) ? strangers_.erase(it) : std::next(it);
      }
      while (strangers_.size() > most_strangers) strangers_.pop_front();
      if (!more_callers) std::this_thread::sleep_for(5ms);
    }
    listener_ = Descriptor();  // before anyone goes on to a next meeting on this port
    for (size_t rank = 0; rank < guests_.size(); ++rank) {
      if (guests_[rank]) guests_[rank]->send(format("{} {}", rank, rank_), SteadyClock::now() + 1s);
    }
    return {rank_, rank_, std::move(guests_)};
  }

 private:
  bool is_free(size_t rank) const {
    return rank < guests_.size() && rank != rank_ && !guests_[rank];
  }

  // Returns whether more callers may be waiting.
  bool accept_some() {
    for (size_t count = 0; count < most_accepts_at_once; ++count) {
      const int socket = accept4(listener_.get(), {}, {}, SOCK_NONBLOCK | SOCK_CLOEXEC);
      if (socket >= 0) {
        strangers_.emplace_back(Descriptor(socket, "accept a guest")).set_limit(longest_greeting);
        continue;
      }
      // Only a stranger that has had its turn to speak makes room.
      if ((errno != EMFILE && errno != ENFILE) || count > 0) return false;
      if (strangers_.empty()) throw_errno("accept a guest");
      strangers_.pop_front();
      return true;
    }
    return true;
  }

  // Returns whether the stranger has been dealt with.
  bool hear(TimedSocket& stranger) {
    const auto hello = stranger.receive(SteadyClock::now());
    if (stranger.is_past_limit()) {
      refuse(stranger, format("its greeting is longer than {}", size_text(longest_greeting)));
    }
    if (!hello) return stranger.ended();
    const size_t space = hello->find(' ');
    const auto wanted = parse_count(hello->substr(0, space));
    size_t rank = wanted.value_or(0);
    while (!wanted && rank < guests_.size() && !is_free(rank)) ++rank;

    if (hello->substr(space + 1) != full_terms(meeting_)) {
      refuse(stranger, format("the root runs '{}', and the guest '{:.200}'", full_terms(meeting_),
                              printable(hello->substr(space + 1))));
    } else if (!is_free(rank)) {
      refuse(stranger, format("there is no free rank {}", rank));
    } else {
      guests_[rank].emplace(std::move(stranger)).set_limit(TimedSocket::usual_limit);
      ++seated_;
    }
    return true;
  }

  void refuse(TimedSocket& stranger, const std::string& reason) {
    if (++refused_ <= most_complaints) complain("turned a guest away: " + reason);
    stranger.send('!' + reason, SteadyClock::now());
  }

  const Meeting& meeting_;
  const size_t rank_ = meeting_.rank.value_or(0);
  Descriptor listener_;
  std::list<TimedSocket> strangers_;
  std::vector<std::optional<TimedSocket>> guests_;
  size_t seated_ = 1;
  size_t refused_ = 0;
};

// The root may start later than we do.
TimedSocket reach(const Meeting& meeting, const Root& root) {
  const auto deadline = SteadyClock::now() + meeting.patience;
  for (;;) {
    for (const IpAddress& address : root.addresses) {
      sockaddr_storage storage;
      const unsigned length = address.to_sockaddr(root.port, storage);
      auto socket = TimedSocket::connect(reinterpret_cast<sockaddr&>(storage), length,
                                         std::min(deadline, SteadyClock::now() + 5s));
      if (socket) return std::move(*socket);
    }
    if (SteadyClock::now() > deadline) {
      throw Error(Status::remote_error, "nobody answered at {} within {}: {}", root.text(),
                  time_text(meeting.patience), errno_text(errno));
    }
    std::this_thread::sleep_for(50ms);
  }
}

Team join(const Meeting& meeting, const Root& root) {
  TimedSocket hub = reach(meeting, root);
  const auto deadline = SteadyClock::now() + 2 * meeting.patience;
  const std::string wanted = meeting.rank ? format("{}", *meeting.rank) : "any";
  hub.send(wanted + ' ' + full_terms(meeting), deadline);
  const std::string answer = hub.receive(deadline).value_or("");
  if (answer.starts_with('!')) {
    throw Error(Status::remote_error, "turned away: {}", printable(answer.substr(1)));
  }
  const auto ranks = split(answer, ' ');
  const size_t rank = parse_count(ranks.front()).value_or(meeting.size);
  const size_t hub_rank = parse_count(ranks.back()).value_or(meeting.size);
  if (rank >= meeting.size || hub_rank >= meeting.size || rank == hub_rank) {
    throw Error(Status::remote_error, "what listens at {} gave no welcome; try another port",
                root.text());
  }
  std::vector<std::optional<TimedSocket>> sockets(meeting.size);
  sockets[hub_rank].emplace(std::move(hub));
  return {rank, hub_rank, std::move(sockets)};
}

}  // namespace

std::optional<HostAndPort> parse_host_and_port(std::string_view text) {
  HostAndPort result{std::string(text)};
  const size_t colon = text.rfind(':');
  const bool bare_ipv6 = text.find(':') != colon && text.find("]:") == text.npos;
  if (colon != text.npos && !bare_ipv6) {
    const size_t port = parse_count(text.substr(colon + 1)).value_or(0);
    if (port < 1 || port > UINT16_MAX) return std::nullopt;
    result = {std::string(text.substr(0, colon)), static_cast<uint16_t>(port)};
  }
  std::erase_if(result.host, [](char c) { return c == '[' || c == ']'; });
  return result;
}

Team meet(const Meeting& meeting) {
  const Root root = find_root(meeting);
  raise_descriptor_limit();
  std::optional<Descriptor> listener = try_listening(root);
  if (!listener) return join(meeting, root);
  complain(format("waiting up to {} at {} for {} more", time_text(meeting.patience), root.text(),
                  meeting.size - 1));
  return Reception(meeting, std::move(*listener)).gather();
}

}  // namespace weft
