// One process of the job, on a host of its own, with a device that fuses all that the plugin lists.
// It sends or receives one flow at a time, as the test tells it.
#pragma once

#include "host/descriptor.h"
#include "networks/drawing.h"
#include "support/child.h"
#include "tools/wire/relay.h"

namespace weft::test::networks {

struct Progress {
  enum class Phase { connecting, running, failed };

  Phase phase = Phase::connecting;
  size_t posted = 0;  // messages
  uint64_t finished_bytes = 0;
  Clock::time_point finished_at = Clock::now();  // of the latest message, or else the start
};

class Rank {
 public:
  static constexpr size_t messages_in_flight = 16;

  // It returns once the host is plugged in and the plugin has started.
  Rank(const Host& host, bool strict_arp);

  const Child& process() const { return child_; }

  // These begin an endless flow of messages of that size.
  NetHandle receive(size_t size);
  void send(size_t size, const NetHandle& handle);
  Progress progress();
  // The flow posts no more than so many messages in all.
  void limit(size_t messages);
  // Closes the connection, whatever has become of the flow.
  void hang_up();
  void quit();

  // What the plugin has logged since the last call.
  std::vector<std::string> take_log();

 private:
  Descriptor log_;
  size_t lines_taken_ = 0;
  std::unique_ptr<Relay> distance_;
  Child child_;
};

}  // namespace weft::test::networks
