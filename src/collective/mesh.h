// The connections over which the hosts of an all-reduce talk.
#pragma once

#include <optional>
#include <span>
#include <string>

#include "base/status.h"

namespace weft::collective {

// Messages from one host to another arrive in order, each in the oldest open receive.
class Mesh {
 public:
  struct Transfer;

  virtual ~Mesh() = default;

  // These three throw an Error that names the host if its connection has failed. The first two
  // return null when the caller should try again.
  virtual Transfer* send(size_t host, std::span<std::byte> message) = 0;
  virtual Transfer* receive(size_t host, std::span<std::byte> room) = 0;
  // The size of the message once the transfer is done, which ends it.
  virtual std::optional<size_t> test(Transfer& transfer) = 0;
  // Ends all transfers and connections. The neighbours' calls then throw this same failure, so it
  // reaches even the hosts that have no connection with the one at fault.
  virtual void abandon(const Error& failure) = 0;

  // Of this host or a neighbour.
  virtual std::string name(size_t host) const = 0;
};

}  // namespace weft::collective
