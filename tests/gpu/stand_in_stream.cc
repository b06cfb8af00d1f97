// The stand-in's streams. Work is put off for as long as the real driver might, so that code which
// does not wait for it finds that it has not happened. All streams share one queue.
#include <atomic>
#include <deque>
#include <functional>
#include <mutex>

#include "stand_in.h"

namespace stand_in {
namespace {

struct Queue {
  std::mutex mutex;
  std::deque<std::function<void()>> work;
  uint64_t calls = 0;

  void run_one() {
    work.front()();
    work.pop_front();
  }
};

// Never destroyed: the plugin's threads may outlive this library's statics.
Queue& queue() {
  static Queue& state = *new Queue;
  return state;
}

constinit std::atomic<int (*)()> interception = nullptr;

int submit(std::function<void()> work) {
  const std::lock_guard lock(queue().mutex);
  queue().work.push_back(std::move(work));
  ++queue().calls;
  return 0;
}

}  // namespace

int create_stream(Stream** stream) {
  *stream = new Stream;
  return 0;
}

int destroy_stream(Stream* stream) {
  delete stream;
  return 0;
}

int finish_all() {
  const std::lock_guard lock(queue().mutex);
  while (!queue().work.empty()) queue().run_one();
  return 0;
}

// A batch has no order, so this one runs backwards.
int copy_later(Stream* /*stream*/, std::vector<Copy> copies) {
  if (const auto instead = interception.exchange(nullptr)) return instead();
  for (const Copy& copy : copies) {
    if (contents(copy.target, copy.size) == nullptr && contents(copy.source, copy.size) == nullptr)
      return invalid_value;
  }
  return submit([copies = std::move(copies)] {
    for (auto copy = copies.rbegin(); copy != copies.rend(); ++copy) {
      if (copy_to_gpu(copy->target, copy->source, copy->size) == 0) continue;
      copy_to_host(copy->target, copy->source, copy->size);
    }
  });
}

int store_later(Stream* /*stream*/, std::vector<Store> stores) {
  for (const auto& [word, value] : stores) {
    if (reinterpret_cast<uintptr_t>(word) % sizeof value != 0) return invalid_value;
    if (contents(word, sizeof value) == nullptr) return invalid_value;
  }
  return submit([stores = std::move(stores)] {
    for (const auto& [word, value] : stores) copy_to_gpu(word, &value, sizeof value);
  });
}

}  // namespace stand_in

void stand_in_intercept_next_copy(int (*instead)()) { stand_in::interception = instead; }

uint64_t stand_in_stream_calls() {
  const std::lock_guard lock(stand_in::queue().mutex);
  return stand_in::queue().calls;
}
