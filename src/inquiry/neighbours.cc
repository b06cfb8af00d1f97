#include "inquiry/neighbours.h"

#include <poll.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstddef>
#include <list>
#include <map>
#include <set>

#include "base/status.h"
#include "host/files.h"
#include "host/private_descriptor.h"
#include "report/text_form.h"

namespace weft {
namespace {

// For a report that keeps coming.
constexpr Time longest_reading = 8s;

PrivateDescriptor call(const Presence& presence, int& error) {
  PrivateDescriptor caller(
      [] { return socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0); });
  sockaddr_un address;
  const socklen_t size = abstract_address(presence.socket_name, address);
  error =
      caller && connect(caller.get(), reinterpret_cast<sockaddr*>(&address), size) == 0 ? 0 : errno;
  return caller;
}

// Anyone can take a name that has another's uid in it, so the kernel is asked who listens.
std::optional<ucred> true_listener(int socket, const Presence& presence) {
  const std::optional<ucred> peer = peer_credentials(socket);
  return peer && peer->uid == presence.uid ? peer : std::nullopt;
}

// The kernel does not tell who listens where the backlog is full, as a stopped process's soon is.
// This gives the pid for each descriptor of a user's processes, by the target of its link.
std::map<std::string, int> holders_of_descriptors(unsigned uid) {
  std::map<std::string, int> holders;
  for (const std::string& name : list_directory("/proc")) {
    const std::optional<int> pid = leading_number<int>(name);
    struct stat process {};
    if (!pid || stat(("/proc/" + name).c_str(), &process) != 0 || process.st_uid != uid) continue;
    for (const std::string& number : list_directory(format("/proc/{}/fd", name))) {
      char target[32] = {};
      if (readlink(format("/proc/{}/fd/{}", name, number).c_str(), target, sizeof target - 1) > 0)
        holders.try_emplace(target, *pid);
    }
  }
  return holders;
}

// A reply that is still coming in.
struct Reading {
  Reply reply;
  PrivateDescriptor socket;
  std::string text;
  SteadyClock::time_point heard = SteadyClock::now();

  // Takes what has arrived, and returns whether no more is to be waited for.
  bool advance(SteadyClock::time_point deadline) {
    for (const auto now = SteadyClock::now(); !(reply.too_large = text.size() > largest_dump);) {
      char piece[16 << 10];
      const ssize_t count = recv(socket.get(), piece, sizeof piece, 0);
      if (count < 0 && (errno == EAGAIN || errno == EINTR))
        return now >= std::min(heard + neighbour_patience, deadline);
      if (count <= 0) {
        reply.text = is_cut_short(text) ? "" : std::move(text);
        break;
      }
      text.append(piece, count);
      heard = now;
    }
    return true;
  }
};

// What a process has in common with the others of its job. A job's id counts only where NCCL is too
// old to tell of communicators, since one allocation may hold several programs.
std::vector<std::string> ties_of(const Report& report) {
  std::vector<std::string> ties;
  ties.reserve(report.communicators.size());
  for (const CommunicatorReport& it : report.communicators) ties.push_back(it.text());
  if (ties.empty() && !report.who.job.empty()) ties.push_back("job " + report.who.job);
  ties.push_back(report.access.password);
  for (const DeviceReport& device : report.devices) {
    for (const PeerReport& peer : device.peers) ties.push_back(peer.contact.password);
  }
  std::erase(ties, "");
  return ties;
}

void keep_kin_of_first(std::vector<Dump>& dumps) {
  std::set<std::string> ties;
  const auto is_kin = [&](const Dump& dump) {
    return !dump.answered || std::ranges::any_of(ties_of(dump.now), [&](const std::string& tie) {
      return ties.contains(tie);
    });
  };
  for (auto added = dumps.begin(), strangers = added + 1; added != strangers;) {
    for (; added != strangers; ++added) {
      for (std::string& tie : ties_of(added->now)) ties.insert(std::move(tie));
    }
    strangers = std::stable_partition(strangers, dumps.end(), is_kin);
    if (added == strangers) return void(dumps.erase(strangers, dumps.end()));
  }
}

}  // namespace

void call_neighbours(bool other_users, const Cancel& cancel,
                     const std::function<void(Reply)>& take) {
  std::list<Reading> readings;
  std::map<unsigned, std::map<std::string, int>> holders;  // by user
  for (const Presence& presence : list_presences()) {
    if (presence.uid != geteuid() && !other_users) continue;
    int error = 0;
    PrivateDescriptor socket = call(presence, error);
    if (error == EAGAIN) {
      const auto [own, added] = holders.try_emplace(presence.uid);
      if (added) own->second = holders_of_descriptors(presence.uid);
      const auto holder = own->second.find(format("socket:[{}]", presence.inode));
      if (holder != own->second.end()) take({presence, holder->second});
    }
    const auto peer = error == 0 ? true_listener(socket.get(), presence) : std::nullopt;
    if (!peer) continue;
    readings.push_back(
        {{presence, peer->pid != 0 ? peer->pid : presence.pid, peer->pid == getpid()},
         std::move(socket)});
  }
  for (const auto deadline = SteadyClock::now() + longest_reading; !readings.empty();) {
    std::vector<pollfd> sources;
    sources.reserve(readings.size());
    for (const Reading& it : readings) sources.push_back({it.socket.get(), POLLIN, 0});
    poll(sources.data(), sources.size(), cancel_delay.count());
    readings.remove_if([&](Reading& it) {
      if (!cancel && !it.advance(deadline)) return false;
      take(std::move(it.reply));
      return true;
    });
  }
}

std::vector<Dump> ask_own_host(const Cancel& cancel) {
  std::vector<Dump> dumps;
  std::optional<size_t> own;
  const std::string host = own_host_name();
  call_neighbours(false, cancel, [&](const Reply& reply) {
    if (!reply.text) {
      const Identity who{host, static_cast<uint32_t>(reply.presence.pid)};
      return dumps.push_back({.answered = false, .now = {.who = who, .taken = wall_time()}});
    }
    Report report = parse_report(*reply.text);
    if (report.who.pid == 0) return;
    if (reply.is_own) own = dumps.size();
    dumps.push_back({.now = std::move(report)});
  });
  if (!own) return {};
  std::swap(dumps.front(), dumps[*own]);
  keep_kin_of_first(dumps);
  return dumps;
}

}  // namespace weft
