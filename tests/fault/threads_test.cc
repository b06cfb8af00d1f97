// NCCL has a service thread for each communicator, which connects, registers, aborts and closes
// while a proxy thread moves data on the same device.
#include <algorithm>
#include <atomic>
#include <deque>
#include <future>

#include "fault/fault.h"

namespace weft::test {
namespace {

constexpr size_t connecting_threads = 2;
constexpr size_t registering_threads = 2;
constexpr size_t connections_each = 4;

// The threads of one rank. An exception in any of them fails the test.
class ServiceThreads {
 public:
  ServiceThreads() = default;
  ServiceThreads(const ServiceThreads&) = delete;
  ~ServiceThreads() { stopping_ = true; }

  void start(std::function<void()> body) {
    tasks_.push_back(std::async(std::launch::async, std::move(body)));
  }
  // Registers and deregisters until `join`.
  void start_registering(const Comm& comm) {
    loops_.push_back(std::async(std::launch::async, [this, &comm] {
      constexpr size_t regions = 16;
      const Memory memory(regions * 8 * KiB);
      while (!stopping_) {
        std::deque<Registration> held;
        for (size_t i = 0; i < regions; ++i) {
          held.emplace_back(comm, memory.bytes().subspan(i * 8 * KiB, 4 * KiB));
        }
        ++rounds_;
      }
    }));
  }

  bool done() const {
    const auto ended = [](const std::future<void>& task) {
      return task.wait_for(Seconds(0)) == std::future_status::ready;
    };
    return rounds_ >= 500 && std::ranges::all_of(tasks_, ended);
  }
  void join() {
    stopping_ = true;
    for (auto* futures : {&tasks_, &loops_}) {
      for (std::future<void>& future : *futures) future.get();
    }
  }

 private:
  std::atomic<bool> stopping_ = false;
  std::atomic<long> rounds_ = 0;
  std::vector<std::future<void>> tasks_;
  std::vector<std::future<void>> loops_;
};

// Every other connection ends in an abort, by each end in turn. The rest close when all has come.
void use_and_end(const Comm& comm, size_t number) {
  if (number % 2 == 0) return carry(comm, Plan::sample(number));
  Flow flow(comm, endless_plan(number));
  if (comm.sends() == (number % 4 == 1)) {
    await("some messages", [&] { return flow.step(), flow.finished_groups() >= 4; });
    flow.post();
    flow.buffer().release();
    blank(flow.buffer().bytes());
  } else {
    EXPECT_EQ(status_of([&] { flow.finish(); }), Status::remote_error);
  }
}

void play(Channel& other, bool leads) {
  const LogCapture log;
  const Plugin plugin;
  const Duplex duplex(other, plugin);
  const Duplex idle(other, plugin);
  std::deque<Listener> listeners;
  std::vector<NetHandle> handles;
  handles.reserve(connecting_threads * connections_each);
  for (size_t i = 0; i < connecting_threads * connections_each; ++i) {
    handles.push_back(other.swap(listeners.emplace_back(plugin).handle()));
  }

  Traffic traffic(duplex);
  ServiceThreads threads;
  for (size_t thread = 0; thread < registering_threads; ++thread) {
    threads.start_registering(thread % 2 == 0 ? idle.in : idle.out);
  }
  for (size_t thread = 0; thread < connecting_threads; ++thread) {
    threads.start([&, thread] {
      for (size_t number = 0; number < connections_each; ++number) {
        const size_t i = thread * connections_each + number;
        const bool sends = leads == (thread % 2 == 0);
        use_and_end(sends ? connect(plugin, handles[i]) : listeners[i].accept(), number);
      }
    });
  }
  traffic.run_until(
      "the other threads", [&] { return threads.done() && (!leads || other.ready()); },
      3 * patience());
  traffic.advance();
  leads ? other.await_signal() : other.signal();
  leads ? traffic.stop(other) : traffic.follow(other);
  threads.join();
  EXPECT_TRUE(log.warnings("is down").empty());
  other.meet();
}

TEST(Threads, RegisterConnectAbortAndCloseUnderTraffic) {
  Child follower([](Channel& parent) { play(parent, false); });
  play(follower, true);
}

}  // namespace
}  // namespace weft::test
