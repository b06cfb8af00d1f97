// A device's sidebands: one for each peer, whichever end called first.
#pragma once

#include <memory>
#include <unordered_map>

#include "sideband/listener.h"
#include "sideband/tcp_sideband.h"

namespace weft {

// Any thread may call it; it has a lock of its own.
class SidebandServer {
 public:
  struct Changes {
    std::vector<std::shared_ptr<Sideband>> arrivals;  // that peers have opened
    std::vector<uint64_t> tokens;                     // of those that may have news
    // The listeners whose callers differ from us in encryption, with the words for that.
    std::vector<std::pair<uint64_t, std::string>> refusals;
  };

  // It is called on the first few of `interfaces`, and adds those addresses to the greeting. Where
  // a handle has room, it also offers `in_ipv6` to callers that have only IPv6.
  SidebandServer(SidebandListener& listener, std::vector<Interface> interfaces,
                 std::span<const Interface> in_ipv6, Greeting greeting,
                 std::optional<PortRange> ports);
  ~SidebandServer();

  const Greeting& greeting() const { return greeting_; }

  // A handle for this device, without the provider's name.
  Handle handle(uint64_t listener) const;

  // The sideband to a device, which is dialled unless there is one. Throws if the device differs
  // from us in encryption.
  std::shared_ptr<Sideband> call(const Handle& given);
  // For the listener, which has read the caller's first note.
  void admit(Socket socket, const wire::Hello& hello, const wire::Record& note);
  void refuse(Socket& socket, const wire::Mismatch& theirs);
  // Since the last call.
  Changes take_changes();

  // For the monitor, which waits on the descriptor. `serve` returns whether anything came.
  int descriptor() const { return epoll_.get(); }
  bool serve(bool readable);

 private:
  std::shared_ptr<TcpSideband> open(uint64_t their_device, const wire::SidebandAddresses& addresses,
                                    const wire::Password& password);
  Handle as_we_can_call(Handle handle) const;
  wire::Mismatch our_side(const Handle& handle) const;

  SidebandListener& listener_;
  std::vector<Interface> interfaces_;
  std::vector<wire::SidebandAddress> second_addresses_;
  Greeting greeting_;
  Descriptor epoll_;

  std::mutex mutex_;
  std::unordered_map<uint64_t, std::shared_ptr<TcpSideband>> sidebands_;  // by the peer's device
  Changes changes_;
  std::atomic<bool> has_changes_ = false;
  SteadyClock::time_point ticked_at_;
  bool has_admitted_ = false;
};

}  // namespace weft
