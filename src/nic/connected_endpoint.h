// The endpoint of a single link over TCP: a connection for each direction. Closing it ends that
// link alone, and at once.
//
// Each connection carries bytes one way only. When a process ends, its kernel goes on sending what
// it was given, but the first byte that comes back makes it reset the connection and drop the rest.
// So a send that the kernel has taken is safe only on a connection that the peer never writes to.
#pragma once

#include <array>

#include "fabric/stream_endpoint.h"
#include "nic/endpoint.h"

namespace weft {

// What the links of one path know about reaching the peer's NIC.
struct Approach {
  IpAddress peer;
  bool cannot_dial = false;  // our last call did not get through, so the peer had better call us
};

class ConnectedEndpoint final : public BufferedEndpoint, public Hook<> {
 public:
  // Throws if the rail has no listener and cannot open one.
  ConnectedEndpoint(EndpointOwner& rail, Lane& lane, size_t frame_size, Approach& approach);
  ~ConnectedEndpoint() override { stop_listening(); }

  // The peer calls with this token, and with the next.
  uint64_t token() const { return ours_.token; }
  void answer(StreamCall& call);
  void on_connection_event(const Event& event);
  // For DelayedAcks. `count_frame` returns how many have come since the last acknowledgement.
  unsigned count_frame() { return ++unacknowledged_; }
  void acknowledge();

  void attach(Route& route) override;
  Address address() const override;
  void connect(Route& route, const Address& peer) override;
  bool drain(Route& route, const Draining& link, Time now) override;
  bool may_receive_rest() const override { return is_open() && in_.connected && !has_ended_; }
  std::optional<TcpCounts> sent_counts() const override;
  uint64_t bytes_received() const override;
  void delay_acknowledgements() const override { delay_tcp_acks(in_.socket()); }
  bool on_failed_receive(const Event& event) override;
  void prepare_to_close(const std::function<bool()>& poll) override;
  void close() override;

 private:
  // It precedes the listener's address. The end with the lesser invitation dials.
  struct Invitation {
    uint64_t cannot_dial;
    uint64_t token;

    auto rank() const { return std::pair(cannot_dial, token); }
  };
  struct Direction {
    std::optional<StreamEndpoint> endpoint;
    Op connection{.kind = Op::Kind::connection};
    bool connected = false;

    int socket() const { return endpoint ? endpoint->socket() : -1; }
  };

  template <class... Arguments>
  void open(Direction& direction, Arguments&&... arguments);
  void report_if_connected();
  void stop_listening();

  Approach& approach_;
  const Nic& nic_;    // under the address that suits the peer
  const bool bound_;  // to its NIC
  const Invitation ours_;
  Address listener_;
  Route* route_ = nullptr;
  Route opening_;  // of the two connections
  Direction out_;
  Direction in_;
  bool knows_peer_ = false;
  bool dials_ = false;
  bool has_ended_ = false;  // all that the peer sent has been read
  unsigned unacknowledged_ = 0;
};

}  // namespace weft
