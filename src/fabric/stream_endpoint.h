// A connected endpoint of libfabric: one TCP connection.
#pragma once

#include "fabric/domain.h"
#include "fabric/stream_listeners.h"
#include "host/private_descriptor.h"

namespace weft {

// As for its domain, one thread at a time may use it. Nothing may be posted to it before
// read_connection_event has reported its `context`.
class StreamEndpoint {
 public:
  // Dials a listener from the address of `nic`, and gives it `token`. A `bound` socket keeps to its
  // NIC (host/egress.h).
  StreamEndpoint(Domain& domain, void* context, const Nic& nic, Address listener, uint64_t token,
                 bool bound);
  // Accepts a call.
  StreamEndpoint(Domain& domain, void* context, StreamCall& call);

  fid_ep* get() const { return endpoint_.get(); }
  // -1 if it is unknown. Any thread may use it for as long as the endpoint lives.
  int socket() const { return socket_.get(); }

 private:
  void open(Domain& domain, fi_info& info, void* context);

  PrivateDescriptor socket_;  // it ends after the endpoint, so that no child gets it in between
  Owned<fid_ep> endpoint_;
};

}  // namespace weft
