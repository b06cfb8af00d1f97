// The emulated wire. A busy machine makes it slower, so only a wire that is too fast fails here.
#include "support/wire.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <future>

#include "host/files.h"
#include "tools/wire/check.h"
#include "tools/wire/port.h"

namespace weft::test {
namespace {

// Seconds for `size` bytes to cross on each of `flows` connections at once.
double time_transfer(const Wire& wire, size_t flows, size_t size) {
  const Wire::Streams streams = wire.connect(0, 1, flows);
  const std::vector<char> out(size);
  std::vector<char> in(size);
  const auto start = Clock::now();
  std::vector<std::future<ssize_t>> sending;
  sending.reserve(streams.senders.size());
  for (const Descriptor& sender : streams.senders) {
    sending.push_back(std::async(std::launch::async, send, sender.get(), out.data(), size, 0));
  }
  for (const Descriptor& receiver : streams.receivers) {
    EXPECT_EQ(recv(receiver.get(), in.data(), size, MSG_WAITALL), size);
  }
  return since(start).count();
}

TEST(Wire, IsNoFasterThanItsRate) {
  NEEDS_WIRE();
  const Wire wire(2, {.megabits = 200});
  EXPECT_GE(time_transfer(wire, 3, MiB), 3 * MiB / bytes_per_second(200));
  EXPECT_GT(wire.sent_by(0).bytes, 3 * MiB);
  EXPECT_GT(wire.sent_by(0).packets, 3 * MiB / (64 * KiB));
  EXPECT_EQ(wire.sent_by(0).bulk_flows, 3);
  EXPECT_LT(wire.sent_by(1).bytes, MiB);
}

TEST(Wire, HoldsAFlowToItsLimit) {
  NEEDS_WIRE();
  const Wire wire(2, {.flow_megabits = 50});
  EXPECT_GE(time_transfer(wire, 1, MiB), (MiB - 64 * KiB) / bytes_per_second(50));
}

TEST(Wire, TakesItsRoundTrip) {
  NEEDS_WIRE();
  const WireCheck check = check_wire(3, {.megabits = 100, .round_trip = 10ms});
  EXPECT_GE(check.round_trip_microseconds, 10'000);
  EXPECT_GT(check.megabits, 0);
}

TEST(Wire, DeliversNothingFromAHeldHost) {
  NEEDS_WIRE();
  Wire wire(2, {});
  const Wire::Streams streams = wire.connect(0, 1, 1);
  const int near = streams.senders[0].get();
  const int far = streams.receivers[0].get();
  char byte = 0;
  wire.hold(0);
  ASSERT_EQ(send(near, "a", 1, 0), 1);
  ASSERT_EQ(send(far, "b", 1, 0), 1);
  ASSERT_EQ(recv(near, &byte, 1, 0), 1);
  sleep_for(50ms);
  EXPECT_EQ(recv(far, &byte, 1, MSG_DONTWAIT), -1);
  wire.release(0);
  EXPECT_EQ(recv(far, &byte, 1, 0), 1);
}

TEST(Wire, UsesItsCongestionControlAtBothEnds) {
  NEEDS_WIRE();
  const std::string available = read_line("/proc/sys/net/ipv4/tcp_available_congestion_control");
  for (const std::string& name : fields(available, " ")) {
    const Wire wire(2, {.congestion_control = name});
    const Wire::Streams streams = wire.connect(0, 1, 1);
    for (const Descriptor* end : {&streams.senders[0], &streams.receivers[0]}) {
      char used[16]{};
      socklen_t length = sizeof used;
      getsockopt(end->get(), IPPROTO_TCP, TCP_CONGESTION, used, &length);
      EXPECT_EQ(used, name);
    }
  }
}

TEST(Wire, GivesChildrenHostsAndLeavesNothingBehind) {
  NEEDS_WIRE();
  const std::vector<std::string> interfaces = list_directory("/sys/class/net");
  const size_t descriptors = list_directory("/proc/self/fd").size();
  {
    const Wire wire(2, {.megabits = 2500});
    const Child child = wire.start(1, [](Channel&) {
      EXPECT_EQ(read_line("/sys/class/net/wire0/speed"), "2500");
      EXPECT_EQ(Plugin().properties(0).speed, 2500);
    });
  }
  EXPECT_EQ(list_directory("/sys/class/net"), interfaces);
  EXPECT_EQ(list_directory("/proc/self/fd").size(), descriptors);
  EXPECT_EQ(waitpid(-1, nullptr, WNOHANG), -1);
}

// A port has no clock, so these times are exact. At 8 Mbit/s a byte takes a microsecond.
using Arrivals = std::vector<std::pair<int, long>>;  // each packet's flow, and microseconds

void add(Port& port, int flow, size_t size, Time now) {
  port.add(flow, {.size = size, .exit = flow}, now);
}

Arrivals drain(Port& port) {
  Arrivals arrivals;
  for (Time now = port.next_event(); now != Time::max(); now = port.next_event()) {
    if (const auto packet = port.take(now)) arrivals.emplace_back(packet->exit, now / 1us);
  }
  return arrivals;
}

TEST(Port, LetsAQuietFlowPassBusyOnes) {
  Port port({.megabits = 8, .round_trip = 20ms});
  for (const int flow : {1, 1, 2, 2}) add(port, flow, 1000, 0us);
  add(port, 3, 10, 2500us);
  EXPECT_EQ(drain(port), (Arrivals{{1, 11000}, {2, 12000}, {1, 13000}, {3, 13010}, {2, 14010}}));
}

TEST(Port, FillsTheGapsOfALimitedFlowWithAnother) {
  Port port({.megabits = 8, .round_trip = 0ms, .flow_megabits = 2});
  for (const int flow : {1, 1, 2, 2}) add(port, flow, 1000, 0us);
  EXPECT_EQ(drain(port), (Arrivals{{1, 1000}, {2, 2000}, {1, 5000}, {2, 6000}}));
}

}  // namespace
}  // namespace weft::test
