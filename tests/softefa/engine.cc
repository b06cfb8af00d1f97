#include "engine.h"

#include <pthread.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <vector>

namespace softefa {
namespace {

constexpr Micros never = Micros::max();
constexpr Micros retry_after{100};        // "receiver not ready"
constexpr Micros retransmit_after{5000};  // no answer
constexpr uint8_t retry_for_ever = 7;

struct Flight {
  bool operator>(const Flight& other) const {
    return due != other.due ? due > other.due : order > other.order;
  }

  Request request;
  Micros due{};
  uint64_t order = 0;
  Micros unanswered_since = never;
  uint8_t retries = 0;
  std::optional<Status> answer;  // on its way back
};

struct Engine {
  std::vector<Flight> flights;  // a heap, which allocates nothing under steady traffic
  uint64_t scheduled = 0;
  long bytes[most_nics] = {};
  bool has_thread = false;
  std::atomic<Micros> next_due = never;
  std::atomic<uint32_t> doorbells = 0;
  std::atomic<Micros> stepped_clock = Micros(0);
};

// It is never destroyed, since its thread outlives main. A forked process starts afresh.
Engine& engine() {
  alignas(Engine) static std::byte place[sizeof(Engine)];
  static Engine* const made = [] {
    pthread_atfork(nullptr, nullptr, [] { new (place) Engine; });
    return new (place) Engine;
  }();
  return *made;
}

thread_local bool steps_clock = false;

bool is_stepped() { return engine().stepped_clock.load() != Micros(0); }

Micros now() {
  if (is_stepped()) return engine().stepped_clock;
  return std::chrono::duration_cast<Micros>(std::chrono::steady_clock::now().time_since_epoch());
}

Micros jitter() { return Micros(random() % (wire().reorder.count() + 1)); }
Micros trip() { return wire().latency + jitter(); }

void note_next_due() {
  engine().next_due = engine().flights.empty() ? never : engine().flights.front().due;
}

void schedule(Flight flight, Micros delay) {
  flight.due = now() + delay;
  flight.order = ++engine().scheduled;
  engine().flights.push_back(flight);
  std::push_heap(engine().flights.begin(), engine().flights.end(), std::greater());
  note_next_due();
}

// As in rdma-core, a read completes as a send.
void complete(const Request& request, Status status) {
  const QueuePair& queue = own_host().queues[request.queue];
  const bool is_write = !request.is_send() && !request.is_read();
  if (status == Status::success) engine().bytes[queue.nic] += request.length;
  own_host().complete(queue.send_ring, {.id = request.id,
                                        .queue = request.queue,
                                        .generation = queue.generation,
                                        .opcode = is_write ? IBV_WC_RDMA_WRITE : IBV_WC_SEND,
                                        .status = status});
}

// The NIC tries until its timeout. So a request may fail though its bytes have landed, and may
// land long after it was posted.
void retransmit(Flight& flight) {
  flight.unanswered_since = std::min(flight.unanswered_since, now());
  if (now() - flight.unanswered_since < wire().timeout) return schedule(flight, retransmit_after);
  complete(flight.request, Status::unresponsive);
}

void take_turn(Flight& flight) {
  Request& request = flight.request;
  const QueuePair& queue = own_host().queues[request.queue];
  Host* const target = host_at(request.peer);
  if (own_host().down[queue.nic] || (target != nullptr && target->down[request.peer.nic])) {
    return retransmit(flight);
  }
  if (flight.answer) return complete(request, *flight.answer);
  if (const Status bad = check_locally(request); bad != Status::success) {
    return complete(request, bad);
  }
  if (target == nullptr && wire().silent) return retransmit(flight);

  flight.unanswered_since = never;
  // The kernel has destroyed a dead process's queues.
  const auto answer = target == nullptr ? Status::bad_remote_queue : deliver(request, *target);
  if (!answer) return schedule(flight, jitter() / 4);
  if (answer == Status::receiver_not_ready) {
    add(counts().not_ready);
    if (queue.retries == retry_for_ever || flight.retries++ < queue.retries) {
      return schedule(flight, retry_after);
    }
  }
  flight.answer = answer;
  schedule(flight, trip());
}

void work(size_t most_turns) {
  std::vector<Flight>& flights = engine().flights;
  for (size_t turn = 0; turn < most_turns && engine().next_due.load() <= now(); ++turn) {
    const Lock lock;
    if (engine().next_due.load() > now()) return;
    std::pop_heap(flights.begin(), flights.end(), std::greater());
    Flight flight = flights.back();
    flights.pop_back();
    note_next_due();
    take_turn(flight);
  }
}

// A NIC also works while nobody polls.
void* work_unpolled(void* /*argument*/) {
  pthread_setname_np(pthread_self(), "softefa");
  for (;;) {
    const uint32_t rung = engine().doorbells;
    if (engine().next_due.load() == never) engine().doorbells.wait(rung);
    usleep(500);
    if (!is_stepped()) work(64);
  }
}

// Its stack has a size of its own, because a test makes the default one impossible.
void start_thread() {
  pthread_attr_t attributes;
  sigset_t signals;
  pthread_t thread;
  sigfillset(&signals);
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, 4 << 20);
  pthread_attr_setsigmask_np(&attributes, &signals);
  pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
  if (pthread_create(&thread, &attributes, work_unpolled, nullptr) != 0) abort_with("no thread");
  pthread_attr_destroy(&attributes);
  engine().has_thread = true;
  engine().flights.reserve(send_depth);  // or its growth would look like a leak
}

}  // namespace

void ring_doorbell(std::span<const Request> requests) {
  const Lock lock;
  if (!engine().has_thread) start_thread();
  add(counts().doorbells);
  for (const Request& request : requests) {
    add(request.is_send() ? counts().sends : request.is_read() ? counts().reads : counts().writes);
    schedule({request}, trip());
  }
  ++engine().doorbells;
  engine().doorbells.notify_one();
}

void drop_requests(uint32_t queue) {
  std::vector<Flight>& flights = engine().flights;
  std::erase_if(flights, [&](const Flight& flight) { return flight.request.queue == queue; });
  std::make_heap(flights.begin(), flights.end(), std::greater());
  note_next_due();
}

long bytes_on(int nic) { return engine().bytes[nic]; }

bool poll_engine() {
  if (is_stepped()) return steps_clock;
  work(16);
  return true;
}

void step_clock(Micros time) {
  steps_clock = true;
  engine().stepped_clock = now() + time;
  work(SIZE_MAX);
}

Counts& counts() {
  static Counts all{};
  return all;
}

}  // namespace softefa
