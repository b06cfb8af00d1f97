// A reliable-datagram endpoint, which all the links on a rail share. A link is an address in it.
//
// Nothing stops one peer's transfers alone. So a link drains by counting them, and if that does not
// end in time, the rail replaces the endpoint.
#pragma once

#include <list>

#include "nic/endpoint.h"

namespace weft {

class SharedEndpoint final : public BufferedEndpoint {
 public:
  SharedEndpoint(EndpointOwner& rail, Lane& lane, size_t frame_size, int traffic_class);
  ~SharedEndpoint() override { close(); }

  // For registrations under FI_MR_ENDPOINT.
  const Endpoint& get() const { return *endpoint_; }
  Route& route_to_self();
  // Takes out of the address vector the peers that no link has used for a while.
  void forget_old_peers(Time now);

  void attach(Route& route) override;
  Address address() const override;
  void connect(Route& route, const Address& peer) override;
  bool drain(Route& route, const Draining& link, Time now) override;
  unsigned adopt_frames(Route& route) override;
  void detach(Route& route, bool stalled, Time now) override;
  bool on_failed_receive(const Event& event) override;
  void prepare_to_close(const std::function<bool()>& poll) override;
  void close() override;

 private:
  struct Departure {
    Address peer;
    Time forget_at;
    bool has_orphans;
  };

  Address first_address(const Address& peer) const {
    return peer.substr(0, second_ ? peer.size() / 2 : peer.size());
  }
  Endpoint& for_frames() { return second_ ? *second_ : *endpoint_; }

  Registration registration_;
  std::optional<Endpoint> endpoint_;
  std::optional<Endpoint> second_;  // it only sends frames
  Route self_;
  Route orphans_;  // frames that have outlived their links
  std::list<Departure> departures_;
};

}  // namespace weft
