#include "nic/worker.h"

#include <poll.h>

#include "host/cpus.h"
#include "host/thread.h"

namespace weft {

Worker::Worker(Job& job, int descriptor, int numa_node, const Tuning& tuning)
    : job_(job),
      descriptor_(descriptor),
      tuning_(tuning),
      thread_(start_thread("weft-worker", [this, numa_node] { run(numa_node); })) {}

Worker::~Worker() {
  stopping_ = true;
  wakeup_.wake();
  thread_.join();
}

void Worker::run(int numa_node) {
  stay_on_node(numa_node, tuning_.cpus);
  auto last_work = SteadyClock::now();
  while (!stopping_) {
    try {
      if (job_.work()) {
        last_work = SteadyClock::now();
      } else if (SteadyClock::now() - last_work < tuning_.spin) {
        std::this_thread::yield();
      } else {
        sleep();
      }
    } catch (const std::exception& error) {
      job_.on_error(error.what());
      std::this_thread::sleep_for(1ms);
    }
  }
}

void Worker::sleep() {
  wakeup_.set_asleep(true);
  if (const int milliseconds = job_.prepare_to_sleep(); milliseconds != 0) {
    pollfd sources[] = {{wakeup_.descriptor(), POLLIN, 0}, {descriptor_, POLLIN, 0}};
    ::poll(sources, std::size(sources), milliseconds);
    if (sources[0].revents != 0) wakeup_.reset();
  }
  wakeup_.set_asleep(false);
}

}  // namespace weft
