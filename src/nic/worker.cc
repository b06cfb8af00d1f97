#include "nic/worker.h"

#include "host/cpus.h"
#include "host/thread.h"

namespace weft {

Worker::Worker(int numa_node, const Tuning& tuning)
    : spin_(tuning.spin),
      thread_(start_thread("weft-worker",
                           [this, numa_node, cpus = tuning.cpus] { run(numa_node, cpus); })) {}

Worker::~Worker() {
  stopping_ = true;
  wakeup_.wake();
  thread_.join();
}

void Worker::add(Job& job) {
  const std::lock_guard lock(mutex_);
  jobs_.push_back(&job);
  wakeup_.wake();
}

bool Worker::remove(Job& job) {
  const std::lock_guard lock(mutex_);
  std::erase(jobs_, &job);
  wakeup_.wake();
  return !jobs_.empty();
}

template <class Call>
void Worker::for_each_job(Call call) {
  // Whoever waits to change the jobs goes first.
  while (!mutex_.try_lock()) std::this_thread::yield();
  const std::lock_guard lock(mutex_, std::adopt_lock);
  for (Job* job : jobs_) {
    try {
      call(*job);
    } catch (const std::exception& error) {
      job->on_error(error.what());
      std::this_thread::sleep_for(1ms);
    }
  }
}

void Worker::run(int numa_node, unsigned cpus) {
  stay_on_node(numa_node, cpus);
  auto last_work = SteadyClock::now();
  while (!stopping_) {
    bool worked = false;
    for_each_job([&](Job& job) { worked |= job.work(); });
    if (worked) {
      last_work = SteadyClock::now();
    } else if (SteadyClock::now() - last_work < spin_) {
      std::this_thread::yield();
    } else {
      sleep();
    }
  }
}

void Worker::sleep() {
  wakeup_.set_asleep(true);
  unsigned milliseconds = -1;  // as an int, no limit
  sources_.assign({{wakeup_.descriptor(), POLLIN, 0}});
  for_each_job([&](Job& job) {
    const unsigned others = std::exchange(milliseconds, 0);  // in case this job throws
    sources_.push_back({job.descriptor(), POLLIN, 0});
    milliseconds = std::min<unsigned>(others, job.prepare_to_sleep());
  });
  if (milliseconds != 0) {
    ::poll(sources_.data(), sources_.size(), static_cast<int>(milliseconds));
    if (sources_.front().revents != 0) wakeup_.reset();
  }
  wakeup_.set_asleep(false);
}

Worker& Workers::hire(unsigned index, Worker::Job& job, int numa_node, const Tuning& tuning) {
  const std::lock_guard lock(mutex_);
  Worker& worker = workers_.try_emplace(index, numa_node, tuning).first->second;
  worker.add(job);
  return worker;
}

void Workers::release(unsigned index, Worker::Job& job) {
  const std::lock_guard lock(mutex_);
  if (!workers_.at(index).remove(job)) workers_.erase(index);
}

}  // namespace weft
