// A device's listening sockets, and its sidebands: one for each peer, whichever end called first.
#pragma once

#include <memory>
#include <unordered_map>

#include "sideband/tcp_sideband.h"

namespace weft {

// Any thread may call it; it has a lock of its own.
class SidebandServer {
 public:
  struct Changes {
    std::vector<std::shared_ptr<Sideband>> arrivals;  // that peers have opened
    std::vector<uint64_t> tokens;                     // of those that may have news
  };

  // It listens on the first few of `interfaces`, and adds those addresses to the greeting.
  SidebandServer(std::vector<Interface> interfaces, Greeting greeting,
                 std::optional<PortRange> ports);

  const Greeting& greeting() const { return greeting_; }

  // The sideband to a device, which is dialled unless there is one.
  std::shared_ptr<Sideband> call(uint64_t their_device, const wire::SidebandAddresses& addresses);
  // Since the last call.
  Changes take_changes();

  // For the monitor, which waits on the descriptor. `serve` returns whether anything came.
  int descriptor() const { return epoll_.get(); }
  bool serve(bool readable);

 private:
  // It has not yet said hello.
  struct Caller {
    Socket socket;
    SteadyClock::time_point since;
  };

  void add_listener(PrivateDescriptor listener);
  void accept_callers();
  bool hear(Caller& caller);
  void admit(Socket socket, const wire::Hello& hello, const wire::Record& note);
  std::shared_ptr<TcpSideband> open(uint64_t their_device,
                                    const wire::SidebandAddresses& addresses);

  std::vector<Interface> interfaces_;
  Greeting greeting_;
  Descriptor epoll_;
  std::vector<PrivateDescriptor> listeners_;

  std::mutex mutex_;
  std::list<Caller> callers_;
  std::unordered_map<uint64_t, std::shared_ptr<TcpSideband>> sidebands_;  // by the peer's device
  Changes changes_;
  std::atomic<bool> has_changes_ = false;
  SteadyClock::time_point ticked_at_;
  bool accept_failed_ = false;
};

}  // namespace weft
