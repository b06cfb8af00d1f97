#include "profiler/plan.h"

#include <algorithm>
#include <random>
#include <utility>

namespace weft::test {
namespace {

const std::vector<std::pair<std::string, std::string>> verdicts = {
    {"none", "healthy"},       {"idle", "healthy"},    {"skip", "skipped"},
    {"swap", "skipped"},       {"count", "mismatch"},  {"type", "mismatch"},
    {"slow-host", "late"},     {"stuck-host", "late"}, {"slow-gpu", "gpu-slow"},
    {"stuck-gpu", "gpu-stuck"}};

// Tensor, pipeline and data. Each has a collective besides the world's.
constexpr std::array<int, 3> shapes[] = {{2, 1, 1}, {4, 1, 1}, {1, 1, 4}, {1, 1, 3},
                                         {2, 2, 1}, {4, 2, 1}, {2, 1, 2}, {2, 1, 4},
                                         {1, 2, 2}, {2, 2, 2}, {2, 4, 1}, {1, 2, 3}};

std::vector<Action> healthy_step(const JobPlan& plan, int rank) {
  const int stage = plan.place(rank, pipeline);
  std::vector<Action> actions;
  Time computing{};
  const auto add = [&](Axis axis, Task task) {
    if (plan.trees && task.function == "AllReduce") task.algorithm = "TREE";
    if (plan.sizes[axis] > 1) actions.push_back({axis, task, {}, std::exchange(computing, {})});
  };
  for (int batch = 0; batch < 2; ++batch) {
    if (stage > 0) add(pipeline, {"Recv", 4096, "ncclBfloat16", stage - 1});
    computing += 8ms;
    add(tensor, {"AllReduce", 8192, "ncclBfloat16"});
    computing += 6ms + stage * 1ms;
    add(tensor, {"AllGather", 2048, "ncclInt8"});
    if (stage + 1 < plan.sizes[pipeline]) add(pipeline, {"Send", 4096, "ncclBfloat16", stage + 1});
  }
  add(data, {"ReduceScatter", 1 << 20, "ncclFloat32", 0, 4});
  computing += 2ms;
  add(data, {"AllGather", 1 << 21, "ncclInt8", 0, 4});
  add(world, {"AllReduce", 1, "ncclFloat32", 0, 1});
  return actions;
}

// A server's first stage waits for a request, and the others have posted their receives.
void go_idle(std::vector<Action>& actions) {
  const bool receives = actions.front().task.function == "Recv";
  actions.resize(receives ? 2 : 1);
  actions.back().pause = JobPlan::for_ever;
}

}  // namespace

JobPlan::JobPlan(unsigned seed, const std::map<std::string, std::string>& choices) {
  std::mt19937 dice(seed);
  const auto pick = [&](const char* name, unsigned count) {
    const unsigned rolled = dice() % count;
    return choices.contains(name) ? std::stoi(choices.at(name)) : static_cast<int>(rolled);
  };
  const auto [across, stages, replicas] = shapes[pick("shape", std::size(shapes))];
  sizes = {across * stages * replicas, across, stages, replicas};
  strides = {1, 1, across, across * stages};
  fault = choices.contains("fault") ? choices.at("fault") : verdicts[seed % verdicts.size()].first;
  victim = pick("victim", ranks());
  first_bad_step = 6 + pick("delay", 4);
  spot = pick("spot", 1000);
  version = pick("older", 4) == 1 ? 4 : 5;
  hosts = 1 + pick("more_hosts", 2);
  // A graph repeats what was captured, so it has no fault in one step's calls.
  graphs = pick("graphs", 3) == 1 && verdict() != "skipped" && verdict() != "mismatch" &&
           fault != "idle";
  mismatch_hangs = pick("hangs", 3) != 0;
  trees = choices.contains("trees");
}

std::string JobPlan::verdict() const {
  return std::map(verdicts.begin(), verdicts.end()).at(fault);
}

std::vector<Action> JobPlan::step(int rank, int number) const {
  std::vector<Action> actions = healthy_step(*this, rank);
  if (fault == "idle" && number == first_bad_step) go_idle(actions);
  if (rank != victim || number < first_bad_step) return actions;
  const auto chosen = actions.begin() + spot % std::ssize(actions);
  if (fault == "slow-host") chosen->pause = 150ms;
  if (fault == "slow-gpu") chosen->computing += 100ms;
  if (number > first_bad_step) return actions;
  if (fault == "stuck-host") chosen->pause = for_ever;
  if (fault == "stuck-gpu") chosen->computing = for_ever;
  if (fault == "count") chosen->task.count += 16;
  if (fault == "type") chosen->task.type = "ncclFloat64";
  if (fault == "skip") actions.erase(chosen);
  if (fault == "swap") {
    // Other changes of order between two communicators may do no harm.
    const auto is_harmful = [](const Action& one, const Action& next) {
      return next.axis == world || (one.axis == next.axis && !one.task.is_p2p());
    };
    const auto first =
        std::adjacent_find(std::min(chosen, actions.end() - 2), actions.end(), is_harmful);
    std::iter_swap(first, first + 1);
  }
  return actions;
}

}  // namespace weft::test
