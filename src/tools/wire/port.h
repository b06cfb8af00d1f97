// When each packet that a host sends reaches the other end. It has no clock and makes no system
// call.
#pragma once

#include <cstdint>
#include <deque>
#include <list>
#include <optional>
#include <unordered_map>
#include <vector>

#include "base/clock.h"
#include "tools/wire/shape.h"

namespace weft {

struct Packet {
  std::vector<std::byte> buffer;
  size_t size = 0;  // on the wire
  int exit = -1;    // the descriptor to which it is delivered
};

// Packets leave one at a time at the port's rate, and then travel for half the round trip. Flows
// that have packets waiting get equal shares of the bytes, so a flow that sends little goes first.
// Nothing is dropped, and a flow keeps its order.
class Port {
 public:
  explicit Port(const WireShape& shape);

  // `now` never decreases from one call to the next.
  void add(uint64_t flow_key, Packet packet, Time now);
  // The next packet that has arrived by `now`.
  std::optional<Packet> take(Time now);
  // The time before which `take` has nothing to do. It is Time::max() for an empty port.
  Time next_event() const;

  // Of all the packets that it holds.
  size_t buffer_bytes() const { return buffer_bytes_; }
  // How many flows have sent 1 MiB or more.
  size_t bulk_flows() const { return bulk_flows_; }

 private:
  struct Timed {
    Packet packet;
    Time time;  // at which it joined its flow's queue, or at which it will arrive
  };

  struct Flow {
    std::list<Timed> queue;
    Time free_at{};     // by its own limit
    uint64_t turn = 0;  // in bytes of service; the flow with the lowest turn sends next
    uint64_t sent = 0;

    Time ready_at() const { return std::max(free_at, queue.front().time); }
  };

  Time next_departure() const;
  void depart(Time start);

  const double rate_;  // in bytes a second
  const double flow_rate_;
  const Time delay_;
  std::unordered_map<uint64_t, Flow> flows_;
  std::vector<Flow*> waiting_;  // the flows whose queues are not empty
  std::deque<Timed> travelling_;
  Time free_at_{};
  uint64_t turn_ = 0;  // the highest that has been served
  size_t buffer_bytes_ = 0;
  size_t bulk_flows_ = 0;
};

}  // namespace weft
