// Makes endpoints over TCP safe to close. The provider copes with a socket that ends, but not
// always with one that it closes itself:
//
// - Up to 2.6 at least, it forgets a socket that it has accepted but not yet been greeted on. That
//   stays in the domain's poll set, and its next byte leads the provider into freed memory. Any
//   peer that is connecting, or any stranger, can bring that about.
// - Before 1.18, it fails a half-received RMA read twice, the second time with a null context,
//   which rxm follows, and frees its record twice. rxm moves every long message by such a read, and
//   a get is one.
//
// So the sockets are shut down first, and the provider is left to clear them.
#pragma once

#include <functional>

#include "fabric/sockets.h"

namespace weft {

// `progress` polls the endpoints' domain, which no other thread may use meanwhile. Returns
// whether the provider has closed all the connections.
bool sever(const EndpointSockets& sockets, const std::function<void()>& progress);

}  // namespace weft
