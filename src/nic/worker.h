// The thread that drives one lane, where the CPU moves the bytes. It polls while there is work,
// and for a short while after; then it sleeps until the provider or the device has more.
#pragma once

#include <atomic>
#include <thread>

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
    // One of those calls has thrown.
    virtual void on_error(const char* what) noexcept = 0;

   protected:
    ~Job() = default;
  };

  Worker(Job& job, int descriptor, int numa_node, const Tuning& tuning);
  ~Worker();

  // Call it after handing the job something to do.
  void wake() { wakeup_.wake_if_asleep(); }

 private:
  void run(int numa_node);
  void sleep();

  Job& job_;
  const int descriptor_;
  const Tuning& tuning_;
  Wakeup wakeup_;
  std::atomic<bool> stopping_ = false;
  std::thread thread_;
};

}  // namespace weft
