#include "report/recorder.h"

#include <pthread.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <mutex>

#include "base/text.h"

namespace weft {
namespace {

template <size_t capacity>
struct FixedText {
  std::array<char, capacity> bytes{};

  void set(std::string_view text) {
    bytes = {};
    text.copy(bytes.data(), capacity);
  }
  std::string get() const { return printable({bytes.data(), capacity}); }
};

struct Entry {
  Time at{};
  Time duration{};
  EventKind kind{};
  uint32_t pid = 0;
  int32_t rank = 0;
  FixedText<longest_name> host;
  FixedText<160> detail;
};

struct Ring {
  std::array<Entry, 256> entries;
  size_t count = 0;  // of all that were ever added
};

// None of these has a destructor, since threads may record while the process exits. Waits are
// common, so they have a ring of their own and cannot push out the failure that explains them.
constinit std::mutex mutex;
constinit Ring waits;
constinit Ring others;
constinit std::atomic<unsigned> requests = 0;  // a bit for each reason

void forget_in_child() {
  new (&mutex) std::mutex;
  waits.count = others.count = 0;
  requests = 0;
}

std::unique_lock<std::mutex> lock_rings() {
  [[maybe_unused]] static const int registered = pthread_atfork(nullptr, nullptr, forget_in_child);
  return std::unique_lock(mutex);
}

}  // namespace

Time wall_time() { return std::chrono::system_clock::now().time_since_epoch(); }

void record(EventKind kind, const Identity& peer, std::string_view detail, Time duration) {
  Entry entry{wall_time(), duration, kind, peer.pid, peer.rank};
  entry.host.set(peer.host);
  entry.detail.set(detail);
  const auto lock = lock_rings();
  Ring& ring = kind == EventKind::wait ? waits : others;
  ring.entries[ring.count++ % ring.entries.size()] = entry;
}

std::vector<RecordedEvent> recorded_events() {
  std::vector<RecordedEvent> events;
  auto lock = lock_rings();
  for (const Ring* ring : {&waits, &others}) {
    const size_t size = ring->entries.size();
    for (size_t i = ring->count - std::min(ring->count, size); i < ring->count; ++i) {
      const Entry& entry = ring->entries[i % size];
      events.push_back({entry.at, entry.kind, Identity{entry.host.get(), entry.pid, entry.rank},
                        entry.detail.get(), entry.duration});
    }
  }
  lock.unlock();
  std::ranges::stable_sort(events, {}, &RecordedEvent::at);
  return events;
}

void request_dump(DumpReason reason) { requests |= 1U << static_cast<unsigned>(reason); }

std::optional<DumpReason> take_dump_request() {
  const unsigned reasons = requests.exchange(0);
  if (reasons == 0) return std::nullopt;
  return static_cast<DumpReason>(std::bit_width(reasons) - 1);
}

}  // namespace weft
