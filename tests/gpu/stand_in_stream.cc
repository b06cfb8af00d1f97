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
  uint64_t done = 0;
  uint64_t calls = 0;

  void run_one() {
    work.front()();
    work.pop_front();
    ++done;
  }
};

// Never destroyed: the plugin's threads may outlive this library's statics.
Queue& queue() {
  static Queue& state = *new Queue;
  return state;
}

constinit std::atomic<int (*)()> interception = nullptr;

int submit(Mark* stream, std::function<void()> work) {
  const std::lock_guard lock(queue().mutex);
  queue().work.push_back(std::move(work));
  ++queue().calls;
  stream->place = queue().done + queue().work.size();
  return 0;
}

}  // namespace

int create_mark(Mark** mark) {
  *mark = new Mark;
  return 0;
}

int destroy_mark(Mark* mark) {
  delete mark;
  return 0;
}

int record(Mark* event, const Mark* stream) {
  const std::lock_guard lock(queue().mutex);
  *event = *stream;
  return 0;
}

int query(const Mark* mark) {
  const std::lock_guard lock(queue().mutex);
  if (queue().done >= mark->place) return 0;
  queue().run_one();
  return not_ready;
}

int finish_all() {
  const std::lock_guard lock(queue().mutex);
  while (!queue().work.empty()) queue().run_one();
  return 0;
}

// A batch has no order, so this one runs backwards.
int copy_later(Mark* stream, std::vector<Copy> copies) {
  if (const auto instead = interception.exchange(nullptr)) return instead();
  for (const Copy& copy : copies) {
    if (contents(copy.target, copy.size) == nullptr && contents(copy.source, copy.size) == nullptr)
      return invalid_value;
  }
  return submit(stream, [copies = std::move(copies)] {
    for (auto copy = copies.rbegin(); copy != copies.rend(); ++copy) {
      if (copy_to_gpu(copy->target, copy->source, copy->size) == 0) continue;
      copy_to_host(copy->target, copy->source, copy->size);
    }
  });
}

int store_later(Mark* stream, std::vector<Store> stores) {
  for (const auto& [word, value] : stores) {
    if (reinterpret_cast<uintptr_t>(word) % sizeof value != 0) return invalid_value;
    if (contents(word, sizeof value) == nullptr) return invalid_value;
  }
  return submit(stream, [stores = std::move(stores)] {
    for (const auto& [word, value] : stores) copy_to_gpu(word, &value, sizeof value);
  });
}

}  // namespace stand_in

void stand_in_intercept_next_copy(int (*instead)()) { stand_in::interception = instead; }

uint64_t stand_in_stream_calls() {
  const std::lock_guard lock(stand_in::queue().mutex);
  return stand_in::queue().calls;
}
