// What a test may ask of the software EFA device. It needs no linking.
#pragma once

#include <dlfcn.h>
#include <sys/types.h>

#include <chrono>
#include <functional>
#include <stdexcept>

namespace softefa {

using Micros = std::chrono::microseconds;

// The conditions between any two NICs.
struct Wire {
  Micros latency{10};       // of a one-way trip
  Micros reorder{0};        // a trip takes up to so much longer, at random
  Micros timeout{500'000};  // a request that gets no answer fails after this
  bool silent = false;      // a dead process's NIC does not even refuse, as if its host had died
};

// What one process has done so far.
struct Counts {
  long sends, writes, reads;  // work requests
  long doorbells;             // of send queues
  long completions;           // that were read
  long errors;                // among those
  long receives;              // that were posted
  long not_ready;             // tries that found no receive at the target
  long domains, queue_pairs;  // that were opened

  long requests() const { return sends + writes + reads; }
};

class Control {
 public:
  virtual Counts counts() = 0;
  // The bytes that a NIC of this process has sent, written or read.
  virtual long bytes_on(int nic) = 0;

  // For all processes.
  virtual void set_wire(const Wire& wire) = 0;
  // Nothing reaches or leaves a NIC that is down. The process must have loaded the provider.
  virtual void set_link(pid_t process, int nic, bool up) = 0;

  // Calls `action` while no process is inside the device. One that was stopped in there would
  // hold up all others.
  virtual void between_transfers(const std::function<void()>& action) = 0;

  // Moves this process's clock on and does the work that is then due. From the first call the
  // clock moves in no other way, and only the calling thread is given completions.
  virtual void step(Micros time) = 0;

 protected:
  ~Control() = default;
};

inline bool loaded() { return dlsym(RTLD_DEFAULT, "softefa_control") != nullptr; }

inline Control& control() {
  if (!loaded()) throw std::runtime_error("this must be started by tests/softefa/run");
  return *reinterpret_cast<Control* (*)()>(dlsym(RTLD_DEFAULT, "softefa_control"))();
}

}  // namespace softefa
