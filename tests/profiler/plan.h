// A made-up training job with tensor, pipeline and data parallelism, and one fault or none.
#pragma once

#include <array>
#include <map>

#include "base/clock.h"
#include "profiler/nccl.h"

namespace weft::test {

enum Axis { world, tensor, pipeline, data, axes };

// What a rank's program does next. The host pauses, queues some computing, and then calls NCCL.
struct Action {
  Axis axis = world;
  Task task;
  Time pause{};
  Time computing{};
};

struct JobPlan {
  static constexpr int most_ranks = 8;
  static constexpr Time for_ever = 1h;

  // The seed picks whatever `choices` leaves open. They are named like the members.
  JobPlan(unsigned seed, const std::map<std::string, std::string>& choices);

  int ranks() const { return sizes[world]; }
  int place(int rank, Axis axis) const { return rank / strides[axis] % sizes[axis]; }
  int rank_at(int rank, Axis axis, int other_place) const {
    return rank + (other_place - place(rank, axis)) * strides[axis];
  }
  // The host waits for the GPU after each step.
  std::vector<Action> step(int rank, int number) const;
  // The verdict of `weft why`.
  std::string verdict() const;

  std::array<int, axes> sizes{};
  std::array<int, axes> strides{};
  std::string fault;
  int victim = 0;
  int first_bad_step = 0;
  unsigned spot = 0;  // picks the action that goes wrong
  int version = 5;
  int hosts = 2;
  bool graphs = false;          // each step is the replay of a graph
  bool trees = false;           // all-reduces use a tree, so only the root stamps its true end
  bool mismatch_hangs = false;  // or else unequal calls finish, with wrong results
};

}  // namespace weft::test
