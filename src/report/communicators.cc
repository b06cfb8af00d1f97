#include "report/communicators.h"

#include <pthread.h>

#include <mutex>

#include "base/pages.h"

namespace weft {
namespace {

// Zeroed pages are an empty log, and cost nothing until they are written.
struct Place {
  Pages pages{sizeof(OperationLog)};
  CommunicatorReport description;  // the mutex guards it

  OperationLog& log() const { return *reinterpret_cast<OperationLog*>(pages.data()); }
};

// Neither has a destructor, since NCCL's threads may outlive the static objects. The places in use
// come first.
constinit std::mutex places_mutex;
constinit std::array<std::atomic<Place*>, most_logs> places{};

void forget_places_in_child() {
  new (&places_mutex) std::mutex;
  for (size_t i = 0; i < most_logs && places[i] != nullptr; ++i) places[i] = nullptr;
}

}  // namespace

size_t open_log(const CommunicatorReport& communicator) {
  [[maybe_unused]] static const int registered =
      pthread_atfork(nullptr, nullptr, forget_places_in_child);
  const std::lock_guard lock(places_mutex);
  for (size_t i = 0; i < most_logs; ++i) {
    if (places[i] == nullptr) {
      places[i] = new Place;
    } else if (!log_at(i)->is_closed()) {
      continue;
    }
    places[i].load()->description = communicator;
    log_at(i)->open(communicator);
    return i;
  }
  throw Error(Status::system_error, "Only {} communicators at a time are recorded", most_logs);
}

OperationLog* log_at(size_t place) {
  const Place* found = place < most_logs ? places[place].load(std::memory_order_acquire) : nullptr;
  return found != nullptr ? &found->log() : nullptr;
}

std::vector<CommunicatorReport> communicator_reports() {
  std::vector<CommunicatorReport> reports;
  if (places[0] == nullptr) return reports;
  const std::lock_guard lock(places_mutex);
  for (size_t i = 0; log_at(i) != nullptr; ++i) {
    log_at(i)->report(reports.emplace_back(places[i].load()->description));
  }
  return reports;
}

void free_logs() {
  const std::lock_guard lock(places_mutex);
  for (size_t i = 0; log_at(i) != nullptr; ++i) delete places[i].exchange(nullptr);
}

}  // namespace weft
