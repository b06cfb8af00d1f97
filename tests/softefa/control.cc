// The device's side of softefa.h.
#include <unistd.h>

#include <cstdio>

#include "engine.h"

namespace softefa {
namespace {

uint32_t checked(int nic) {
  if (static_cast<uint32_t>(nic) >= nic_count()) abort_with("no NIC " + std::to_string(nic));
  return nic;
}

class DeviceControl final : public Control {
  Counts counts() override { return softefa::counts(); }

  long bytes_on(int nic) override {
    const Lock lock;
    return softefa::bytes_on(checked(nic));
  }

  void set_wire(const Wire& conditions) override {
    const Lock lock;
    wire() = conditions;
  }

  void set_link(pid_t process, int nic, bool up) override {
    const Lock lock;
    Host* host = host_of(process);
    if (host == nullptr) abort_with(std::to_string(process) + " has not opened the device");
    host->down[checked(nic)] = !up;
  }

  void between_transfers(const std::function<void()>& action) override {
    const Lock lock;
    action();
  }

  void step(Micros time) override { step_clock(time); }
};

[[gnu::destructor]] void print_counts() {
  const Counts& all = counts();
  if (all.domains == 0 || setting("SOFTEFA_COUNTS", 0, 0, 1) == 0) return;
  std::fprintf(stderr,
               "softefa: process %d: sends=%ld writes=%ld reads=%ld doorbells=%ld completions=%ld "
               "errors=%ld receives=%ld not_ready=%ld domains=%ld queue_pairs=%ld\n",
               getpid(), all.sends, all.writes, all.reads, all.doorbells, all.completions,
               all.errors, all.receives, all.not_ready, all.domains, all.queue_pairs);
}

}  // namespace
}  // namespace softefa

extern "C" [[gnu::visibility("default")]] softefa::Control* softefa_control() {
  static softefa::DeviceControl control;
  return &control;
}
