// A stream socket on which nothing waits past a deadline.
#pragma once

#include <optional>
#include <string>

#include "base/clock.h"
#include "host/descriptor.h"

struct sockaddr;

namespace weft {

// A stream socket that does not block. Empty where the kernel lacks the family, as it may IPv6.
std::optional<Descriptor> open_socket(int family);

// Lifts the soft limit on descriptors to the hard limit, and returns it.
size_t raise_descriptor_limit();

class TimedSocket {
 public:
  static constexpr size_t usual_limit = 256 << 20;

  // `socket` must not block.
  explicit TimedSocket(Descriptor socket) : socket_(std::move(socket)) {}
  // Empty, with errno set, on failure.
  static std::optional<TimedSocket> connect(const sockaddr& address, unsigned length,
                                            SteadyClock::time_point deadline);

  int descriptor() const { return socket_.get(); }
  // Whether the other end has gone, or has sent too much.
  bool ended() const { return ended_; }
  // A longer message ends the socket as soon as its length is known.
  void set_limit(size_t bytes) { limit_ = bytes; }
  bool is_past_limit() const { return past_limit_; }

  // Messages, each behind its length. What a deadline cuts short is kept for the next `receive`.
  bool send(std::string_view message, SteadyClock::time_point deadline);
  std::optional<std::string> receive(SteadyClock::time_point deadline);

 private:
  bool wait_for(short events, SteadyClock::time_point deadline) const;
  bool read_more(SteadyClock::time_point deadline);

  Descriptor socket_;
  std::string arrived_;
  size_t limit_ = usual_limit;
  bool ended_ = false;
  bool past_limit_ = false;
};

// Takes the first of the messages that `framed` strung together. Empty if it is not all there.
std::optional<std::string> take_frame(std::string_view& frames);
std::string framed(std::string_view message);

}  // namespace weft
