// The threads that drive lanes, where the CPU moves the bytes. A worker polls while there is work,
// and for a short while after; then it sleeps until a provider or a device has more.
#pragma once

#include <poll.h>

#include <atomic>
#include <map>
#include <mutex>
#include <thread>
#include <vector>

#include "base/polite_mutex.h"
#include "nic/tuning.h"
#include "nic/wakeup.h"

namespace weft {

class Worker {
 public:
  // Only the worker's thread calls these.
  class Job {
   public:
    // Returns whether anything happened.
    virtual bool work() = 0;
    // How many milliseconds the worker may now sleep on the descriptor; -1 for no limit.
    virtual int prepare_to_sleep() = 0;
    virtual int descriptor() const = 0;
    // One of those calls has thrown.
    virtual void on_error(const char* what) noexcept = 0;

   protected:
    ~Job() = default;
  };

  Worker(int numa_node, const Tuning& tuning);
  ~Worker();

  void add(Job& job);
  // The job is not called again. Returns whether the worker has others.
  bool remove(Job& job);
  // Call it after handing a job something to do.
  void wake() { wakeup_.wake_if_asleep(); }

 private:
  void run(int numa_node, unsigned cpus);
  template <class Call>
  void for_each_job(Call call);
  void sleep();

  const Time spin_;
  Wakeup wakeup_;
  PoliteMutex mutex_;  // guards the jobs
  std::vector<Job*> jobs_;
  std::vector<pollfd> sources_;  // the thread's own
  std::atomic<bool> stopping_ = false;
  std::thread thread_;
};

// The workers of a process. Its shards and devices share them, so there are never more than one
// device would have. Any thread may call it.
class Workers {
 public:
  // The worker with this index starts with its first job, and ends with its last.
  Worker& hire(unsigned index, Worker::Job& job, int numa_node, const Tuning& tuning);
  void release(unsigned index, Worker::Job& job);

 private:
  std::mutex mutex_;
  std::map<unsigned, Worker> workers_;
};

}  // namespace weft
