#include "tools/wire/check.h"

#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <atomic>
#include <cmath>
#include <future>
#include <thread>

#include "base/clock.h"
#include "base/statistics.h"

namespace weft {
namespace {

constexpr size_t block_size = 512 << 10;
constexpr Time timeout = 30s;

std::vector<pollfd> watch(std::span<const Descriptor> sockets, short events) {
  std::vector<pollfd> watched;
  for (const Descriptor& socket : sockets) watched.push_back({socket.get(), events});
  return watched;
}

void require_progress(Time last_progress) {
  if (steady_time() - last_progress > timeout) {
    throw Error(Status::system_error, "plain TCP stands still on the emulated wire");
  }
}

// The receiver polls, so that the time has no wake-up in it.
void pass_byte(const Descriptor& from, const Descriptor& to) {
  char byte = 0;
  const Time start = steady_time();
  if (send(from.get(), &byte, 1, MSG_NOSIGNAL) != 1) throw_errno("send across the wire");
  for (; recv(to.get(), &byte, 1, MSG_DONTWAIT) != 1; std::this_thread::yield()) {
    require_progress(start);
  }
}

double measure_round_trip(const EmulatedWire& wire) {
  const EmulatedWire::Streams streams = wire.connect(0, 1, 1);
  wire.enter(0);
  std::vector<double> times;
  for (const Time end = steady_time() + 20ms; times.size() < 3 || steady_time() < end;) {
    const Time start = steady_time();
    pass_byte(streams.senders[0], streams.receivers[0]);
    pass_byte(streams.receivers[0], streams.senders[0]);
    times.push_back(in_seconds(steady_time() - start));
  }
  return median(times);
}

void send_until(const std::atomic<bool>& done, std::span<const Descriptor> senders) {
  const std::vector<char> block(block_size);
  std::vector<pollfd> sockets = watch(senders, POLLOUT);
  while (!done) {
    poll(sockets.data(), sockets.size(), 10);
    for (const pollfd& socket : sockets) {
      if (socket.revents == 0) continue;
      send(socket.fd, block.data(), block.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
    }
  }
}

// In Mbit/s. Both ends of the measurement are moments at which bytes came.
double receive_rate(std::span<const Descriptor> receivers, Time warm_up, Time duration) {
  std::vector<char> block(block_size);
  std::vector<pollfd> sockets = watch(receivers, POLLIN);
  Time last = steady_time();
  const auto receive_until = [&](Time end) {
    size_t bytes = 0;
    for (; last < end; require_progress(last)) {
      poll(sockets.data(), sockets.size(), 100);
      for (const pollfd& socket : sockets) {
        if (socket.revents == 0) continue;
        const ssize_t size = recv(socket.fd, block.data(), block.size(), MSG_DONTWAIT);
        if (size <= 0) continue;
        bytes += size;
        last = steady_time();
      }
    }
    return static_cast<double>(bytes);
  };
  receive_until(last + warm_up);
  const Time start = last;
  const double bytes = receive_until(start + duration);
  return bytes / bytes_per_second(1) / in_seconds(last - start);
}

// The first `senders` hosts each send to the next, over `flows` connections.
double measure_rate(EmulatedWire& wire, size_t hosts, size_t senders, size_t flows, size_t megabits,
                    Time round_trip) {
  const auto some_packets = std::chrono::ceil<Time>(
      std::chrono::duration<double>(0.5 * block_size / bytes_per_second(megabits)));
  const Time warm_up = 50ms + 32 * round_trip;
  const Time duration = std::max<Time>({100ms, 16 * round_trip, some_packets});

  std::vector<std::future<EmulatedWire::Streams>> connecting;
  std::vector<EmulatedWire::Streams> streams;
  connecting.reserve(senders);
  for (size_t host = 0; host < senders; ++host) {
    connecting.push_back(std::async(std::launch::async, &EmulatedWire::connect, &wire, host,
                                    (host + 1) % hosts, flows));
  }
  streams.reserve(senders);
  for (auto& connections : connecting) streams.push_back(connections.get());

  std::atomic<bool> done = false;
  std::vector<std::future<void>> sending;
  std::vector<std::future<double>> receiving;
  try {
    for (size_t host = 0; host < senders; ++host) {
      sending.push_back(std::async(std::launch::async, [&, host] {
        wire.enter(host);
        send_until(done, streams[host].senders);
      }));
      receiving.push_back(std::async(std::launch::async, [&, host] {
        wire.enter((host + 1) % hosts);
        return receive_rate(streams[host].receivers, warm_up, duration);
      }));
    }
    double slowest = INFINITY;
    for (std::future<double>& rate : receiving) slowest = std::min(slowest, rate.get());
    done = true;
    return slowest;
  } catch (...) {
    done = true;
    throw;
  }
}

// Enough that neither the limit on a flow nor TCP's window is what holds them back.
size_t flows_to_fill(const WireShape& shape) {
  const double in_flight = bytes_per_second(shape.megabits) * in_seconds(shape.round_trip);
  const size_t for_limit = shape.flow_megabits > 0 ? shape.megabits / shape.flow_megabits : 0;
  return std::min<size_t>(64, 2 + std::max<size_t>(for_limit, in_flight / block_size));
}

std::string rate_text(double megabits) {
  return megabits < 999.5 ? format("{:.3g} Mbit/s", megabits)
                          : format("{:.3g} Gbit/s", megabits / 1e3);
}

}  // namespace

std::string WireCheck::lines() const {
  const bool falls_short = megabits < 0.9 * static_cast<double>(asked.megabits) ||
                           round_trip_microseconds > 1.1e6 * in_seconds(asked.round_trip + 50us);
  return format("Emulated wire: {}\nPlain TCP gets: {}, round trip {:.3f} ms{}{}\n", asked.text(),
                rate_text(megabits), round_trip_microseconds / 1e3,
                flow_megabits > 0 ? format(", {} for one flow", rate_text(flow_megabits)) : "",
                falls_short ? " (slower than asked)" : "");
}

WireCheck check_wire(size_t hosts, const WireShape& shape, const WireCpus& cpus) {
  const auto on_new_wire = [&](const std::function<double(EmulatedWire&)>& measure) {
    EmulatedWire wire(hosts, shape, cpus);
    wire.spin(true);
    return std::async(std::launch::async, measure, std::ref(wire)).get();
  };
  const auto rate = [&](size_t senders, size_t flows, size_t megabits) {
    return on_new_wire([&](EmulatedWire& wire) {
      return measure_rate(wire, hosts, senders, flows, megabits, shape.round_trip);
    });
  };
  return {shape, 1e6 * on_new_wire(measure_round_trip),
          rate(hosts, flows_to_fill(shape), shape.megabits),
          shape.flow_megabits > 0 ? rate(1, 1, std::min(shape.flow_megabits, shape.megabits)) : 0};
}

}  // namespace weft
