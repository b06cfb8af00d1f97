// Traffic between two processes. Both ends call the same function, and one of them `leads`.
#pragma once

#include "base/pages.h"
#include "tools/loaded_plugin.h"

namespace weft {

// Requests open at once in a stream, as NCCL keeps them.
inline constexpr size_t stream_depth = 8;

// Memory for both directions of a Duplex, on pages of its own. What goes out starts as random
// bytes.
class Buffers {
 public:
  explicit Buffers(size_t size);

  std::span<std::byte> out() const { return {pages_.data(), pages_.size() / 2}; }
  std::span<std::byte> in() const { return {pages_.data() + out().size(), out().size()}; }

 private:
  Pages pages_;
};

// Everything here throws when a call fails, when data is wrong, or at `deadline`.
class Traffic {
 public:
  Traffic(Duplex& duplex, bool leads, SteadyClock::time_point deadline)
      : duplex_(duplex), leads_(leads), deadline_(deadline) {}

  void connect(NetHandle theirs);

  // Sends `size` bytes each way into a longer receive, and checks them and the bytes after them.
  // The buffers must be `guard_size` longer than that.
  void verify(size_t size);
  static constexpr size_t guard_size = 64;

  // The median time, in seconds, for one message to cross. It is 0 at the end that does not lead.
  double latency(size_t size, SteadyClock::duration duration);

  // A stream from the end that `sends`, whose buffers hold `stream_depth` messages of 8 bytes or
  // more. Returns messages per second at the receiving end, and 0 at the other.
  double stream(bool sends, size_t size, SteadyClock::duration duration);

 private:
  void* send(size_t offset, size_t size);
  void* receive(size_t offset, size_t size);
  size_t finish(void* request);
  void send_stream(size_t size, SteadyClock::duration duration);
  double receive_stream(size_t size);

  Duplex& duplex_;
  bool leads_;
  SteadyClock::time_point deadline_;
};

// Byte `index` of a message. It differs with the place, the size and the direction, so that no
// misplaced piece passes.
std::byte pattern(size_t index, size_t size, bool from_leader);

}  // namespace weft
