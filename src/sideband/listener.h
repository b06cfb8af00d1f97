// The process's listening sockets for sidebands: one on each address, whatever the number of
// devices and shards. It hears each caller's hello, and hands the caller to the device that it
// names. A query from another host comes to the same sockets.
#pragma once

#include <functional>
#include <list>
#include <mutex>
#include <unordered_map>
#include <vector>

#include "base/clock.h"
#include "host/descriptor.h"
#include "sideband/privacy.h"
#include "sideband/socket.h"

namespace weft {

class SidebandServer;

// Any thread may call it. Its lock is taken before a server's.
class SidebandListener {
 public:
  struct Queries {
    std::byte first_byte;
    std::function<void(PrivateDescriptor)> take;  // only `serve` calls it
  };

  // Throws as Privacy does.
  SidebandListener(const Settings& settings, Queries queries);

  const Privacy& privacy() const { return privacy_; }

  // It listens there from the first call on. Throws if it cannot.
  wire::SidebandAddress listen_on(const Interface& interface,
                                  const std::optional<PortRange>& ports);
  void add(SidebandServer& server);
  void remove(SidebandServer& server);

  // For the monitor, which waits on the descriptor.
  int descriptor() const { return epoll_.get(); }
  void serve(bool readable);

 private:
  // It has not yet said hello.
  struct Caller {
    Socket socket;
    SteadyClock::time_point since;
    bool has_begun = false;
  };

  void add_socket(PrivateDescriptor socket);
  void accept_callers();
  void drop_a_caller();
  bool hear(Caller& caller);
  void hand_over(Socket& socket, const wire::Record& note);

  const Privacy privacy_;
  const Queries queries_;
  Descriptor epoll_;
  std::mutex mutex_;
  std::vector<PrivateDescriptor> sockets_;
  std::vector<std::pair<std::string, wire::SidebandAddress>> places_;  // with their interfaces
  std::list<Caller> callers_;
  std::unordered_map<uint64_t, SidebandServer*> servers_;  // by their devices
  bool accept_failed_ = false;
};

}  // namespace weft
