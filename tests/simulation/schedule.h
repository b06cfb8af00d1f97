// One run of two or three simulated processes under faults, all drawn from one seed.
#pragma once

#include "device/stack.h"
#include "simulation/flow.h"
#include "simulation/member.h"

namespace weft::sim {

class Schedule {
 public:
  struct Tally {
    uint64_t faults = 0;
    uint64_t complete_flows = 0;
    uint64_t failed_flows = 0;
    uint64_t groups = 0;
    uint64_t digest = 0;  // of all that happened, to compare two runs by
  };

  explicit Schedule(uint64_t seed);
  ~Schedule();

  // Throws a Violation if a promise is broken.
  void run(Tally& tally);

  // For the fuzzers, which put their own faults between the steps.
  World& world() { return world_; }
  Stack& stack(size_t host) { return processes_[host].stack; }
  void step();

 private:
  struct Process {
    Process(World& world, size_t number);

    Arena arena;
    Stack stack;
    Region& region;
  };

  Application application(size_t host);
  void inject_fault();
  void kill(size_t number);
  bool take_turns();
  void judge();
  void judge_memory();

  Dice shape_dice_;
  World world_;
  std::deque<Process> processes_;
  std::deque<Flow> flows_;
  std::deque<Member> members_;
};

}  // namespace weft::sim
