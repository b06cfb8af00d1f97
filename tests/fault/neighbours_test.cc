// What one communicator's thread, or one peer's death, costs the others.
#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <csignal>
#include <deque>
#include <thread>

#include "fault/fault.h"
#include "fault/round_trips.h"

namespace weft::test {
namespace {

std::atomic<bool> is_held = false;
std::atomic<bool> released = false;

void hold_thread(int) {
  for (is_held = true; !released;) usleep(100);
  is_held = false;
}

// A thread that only polls is mostly inside the plugin, with its lock.
TEST(Communicators, GoOnWhileAnothersThreadIsHeldInACall) {
  const Environment shards{{"WEFT_SHARDS", "2"}};
  const std::array<Plugin, 2> plugins;
  const Duplex polled(plugins[0]);
  const Duplex other(plugins[1]);
  carry(other);
  Flow unanswered(polled.in, Plan::of({8}));
  repeat_for(Seconds(0.1), [&] { unanswered.step(); });
  std::signal(SIGUSR1, hold_thread);
  std::jthread poller([&](const std::stop_token& stop) {
    while (!stop.stop_requested()) unanswered.step();
  });
  alarm(static_cast<unsigned>(patience().count()));  // for a call that never returns
  for (int round = 0; round < 20; ++round) {
    sleep_for(Seconds(0.005));
    released = false;
    pthread_kill(poller.native_handle(), SIGUSR1);
    await("the thread to stop", [] { return is_held.load(); });
    carry(other, Plan::of({8, bulk}));
    released = true;
    await("the thread to go on", [] { return !is_held; });
  }
}

// Each thread sends to itself, so that it needs one processor. This prints and does not judge.
TEST(Measured, RateOfThreadsWithACommunicatorEach) {
  const long threads = std::clamp(std::thread::hardware_concurrency(), 1U, 4U);
  const Environment shards{
      {"WEFT_SHARDS", std::to_string(from_environment("WEFT_SHARDS", threads))}};
  const Plan plan = Plan::of({8}).repeated(300'000);
  const std::deque<Plugin> plugins(threads);
  const std::deque<Duplex> connections(plugins.begin(), plugins.end());
  const auto rate_of = [&](long count) {
    const auto start = Clock::now();
    std::vector<std::jthread> running;
    while (std::ssize(running) < count) {
      running.emplace_back([&, i = running.size()] { carry(connections[i], plan); });
    }
    running.clear();
    return static_cast<double>(count) / since(start).count();
  };
  std::array<double, 9> ratios{};
  for (double& ratio : ratios) ratio = rate_of(threads) / rate_of(1);
  std::ranges::sort(ratios);
  std::puts(format("# {} threads move {:.2f} times as much as one (quartiles {:.2f} to {:.2f})",
                   threads, ratios[4], ratios[2], ratios[6])
                .c_str());
}

// The victim is sent to, and has receives waiting for it. This prints and does not judge.
TEST(Measured, PauseOfAHealthyPeerWhenAnotherIsKilled) {
  Child healthy([](Channel& parent) {
    const Plugin plugin;
    RoundTrips echo(parent, plugin);
    while (parent.hear<bool>()) echo.answer(10);
  });
  Child victim([](Channel& parent) {
    const Plugin plugin;
    const Duplex duplex(parent, plugin);
    Traffic traffic(duplex);
    for (;; sleep_for(Seconds(0.001))) traffic.step();
  });
  const Plugin plugin;
  RoundTrips ping(healthy, plugin);
  const Duplex doomed(victim, plugin);
  Traffic traffic(doomed);
  Status status = Status::success;
  const auto longest_in = [&](Seconds time) {
    Seconds longest{};
    for (const auto start = Clock::now(); since(start) < time;) {
      healthy.tell(true);
      for (int trip = 0; trip < 10; ++trip) longest = std::max(longest, ping.ask(1));
      if (status == Status::success) status = status_of([&] { traffic.step(); });
    }
    return 1000 * longest.count();
  };
  longest_in(Seconds(1));
  const double before = longest_in(Seconds(2));
  victim.kill();
  const double after = longest_in(Seconds(2));
  healthy.tell(false);
  EXPECT_EQ(status, Status::remote_error);
  std::puts(
      format("# longest round trip: {:.1f} ms before, and {:.1f} ms after", before, after).c_str());
}

}  // namespace
}  // namespace weft::test
