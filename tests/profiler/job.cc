// usage: profiled-job plan SEED [NAME=VALUE]...        prints: ranks, fault, victim and verdict
//        profiled-job DIRECTORY SEED [NAME=VALUE]...   runs the rank that RANK names, until it is
//        ended
//
// A rank drives the profiler as NCCL would. A thread stands for its GPU and NCCL's proxy, and meets
// the other ranks' in a file that they all map. plan.cc has the names. With `network=1` the ranks
// also connect in a ring through Weft. "faulted.RANK" appears once the fault has had its effect:
// the rank has gone on for another step, or no rank will ever move again.
#include <fcntl.h>
#include <linux/futex.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <condition_variable>
#include <cstring>
#include <deque>
#include <filesystem>
#include <fstream>
#include <functional>
#include <thread>

#include "host/environment.h"
#include "host/files.h"
#include "profiler/plan.h"
#include "tools/loaded_plugin.h"
#include "tools/output.h"

namespace weft::test {
namespace {

void wait_until(const std::function<bool()>& done) {
  for (Time pause = 500us; !done(); pause = std::min<Time>(pause + pause / 8, 50ms)) {
    std::this_thread::sleep_for(pause);
  }
}

// The kernels that a rank has started: on each axis its collectives, and its sends and receives
// with each place there.
struct Arrivals {
  struct Entry {
    std::atomic<int64_t> time;
    std::atomic<size_t> call;
  };

  std::atomic<uint64_t> count;
  std::array<Entry, 4> last;
};
struct Board {
  std::atomic<int> ready;       // the ranks that have made their communicators
  std::atomic<uint32_t> epoch;  // counts all arrivals, and is the futex on which GPUs wait
  std::atomic<uint32_t> stuck_in[JobPlan::most_ranks];  // the epoch in which a rank could not move
  Arrivals collectives[JobPlan::most_ranks][axes];
  Arrivals sends[JobPlan::most_ranks][JobPlan::most_ranks];
  Arrivals receives[JobPlan::most_ranks][JobPlan::most_ranks];
};

Board& map_board(const std::string& directory) {
  const int file = open((directory + "/board").c_str(), O_RDWR | O_CREAT, 0600);
  void* memory = ftruncate(file, sizeof(Board)) == 0
                     ? mmap(nullptr, sizeof(Board), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0)
                     : MAP_FAILED;
  if (memory == MAP_FAILED) throw std::runtime_error("cannot map the board");
  return *static_cast<Board*>(memory);
}

void mark_faulted(const std::string& directory, int rank) {
  std::ofstream(format("{}/faulted.{}", directory, rank)).flush();
}

// One stream: it does what it is given in order.
class Stream {
 public:
  void add(std::function<void()> work) {
    const std::lock_guard lock(mutex_);
    queue_.push_back(std::move(work));
    changed_.notify_all();
  }
  void synchronize() {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return queue_.empty(); });
  }

 private:
  [[noreturn]] void run() {
    for (std::unique_lock lock(mutex_);; queue_.pop_front(), changed_.notify_all()) {
      changed_.wait(lock, [&] { return !queue_.empty(); });
      const std::function<void()> work = queue_.front();
      lock.unlock();
      work();
      lock.lock();
    }
  }

  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<std::function<void()>> queue_;
  std::thread thread_{[this] { run(); }};
};

class Rank {
 public:
  Rank(const JobPlan& plan, int rank, const std::string& directory)
      : plan_(plan),
        rank_(rank),
        directory_(directory),
        board_(map_board(directory)),
        nccl_(plan.version, log_to_stderr) {
    const uint64_t job = std::hash<std::string>()(std::filesystem::canonical(directory));
    const char* names[] = {nullptr, "tp", "pp", "dp"};
    for (const Axis axis : {world, tensor, pipeline, data}) {
      const uint64_t id = job + uint64_t{axes} * plan.rank_at(rank, axis, 0) + axis;
      contexts_[axis] =
          nccl_.init(id, names[axis], axis == tensor && plan.hosts < plan.ranks() ? 1 : plan.hosts,
                     plan.sizes[axis], plan.place(rank, axis));
    }
    ++board_.ready;
    wait_until([&] { return board_.ready == plan.ranks(); });
  }

  void step(int number) {
    const std::vector<Action> actions = plan_.step(rank_, number);
    plan_.graphs ? replay(actions) : launch(actions);
    await_gpu();
    host_clock_ = gpu_clock_;
  }

 private:
  void await_gpu() {
    host_waits_ = true;
    gpu_.synchronize();
    host_waits_ = false;
  }

  void pause_host(Time time) {
    host_clock_ += time;
    if (time != JobPlan::for_ever) return std::this_thread::sleep_for(time);
    gpu_.add([this] { pause_gpu(JobPlan::for_ever); });
    await_gpu();
  }

  void pause_gpu(Time time) {
    if (time != JobPlan::for_ever) return std::this_thread::sleep_for(time);
    block_gpu_until([] { return false; });
  }

  void block_gpu_until(const std::function<bool()>& done) const {
    for (uint32_t epoch = board_.epoch; !done(); epoch = board_.epoch) {
      if (host_waits_) board_.stuck_in[rank_] = epoch;
      const auto is_stuck = [&](const auto& stuck_in) { return stuck_in == epoch; };
      if (epoch > 0 && std::ranges::all_of(std::span(board_.stuck_in, plan_.ranks()), is_stuck)) {
        mark_faulted(directory_, rank_);
        std::this_thread::sleep_for(JobPlan::for_ever);
      }
      const timespec patience{0, Time(50ms).count()};
      syscall(SYS_futex, &board_.epoch, FUTEX_WAIT, epoch, &patience);
    }
  }

  void launch(const std::vector<Action>& actions) {
    for (const Action& action : actions) {
      pause_host(action.pause);
      std::vector group{action.task};
      nccl_.call(contexts_[action.axis], group);
      gpu_.add([=, this, launched = host_clock_] { run_kernel(action, group.front(), launched); });
    }
  }

  // A graph's host nodes run ahead of its kernels.
  void replay(const std::vector<Action>& actions) {
    for (size_t i = graph_.size(); i < actions.size(); ++i) {
      nccl_.call(contexts_[actions[i].axis], graph_.emplace_back(1, actions[i].task), true);
    }
    for (const Action& action : actions) pause_host(action.pause);
    gpu_.add([=, this, launched = host_clock_] {
      for (size_t i = 0; i < actions.size(); ++i)
        nccl_.launch(contexts_[actions[i].axis], graph_[i]);
      for (size_t i = 0; i < actions.size(); ++i)
        run_kernel(actions[i], graph_[i].front(), launched);
    });
  }

  // Each GPU's clock has an offset of its own.
  uint64_t stamp(Time time) const { return (time + rank_ * 977s).count(); }

  void run_kernel(const Action& action, const Task& task, Time launched) {
    pause_gpu(action.computing);
    const Time began = std::max(gpu_clock_, launched) + action.computing;
    const std::vector<void*> channels =
        nccl_.start_kernel(contexts_[action.axis], task, stamp(began));
    const bool sends = task.function == "Send";
    std::vector<const Arrivals*> others;
    Arrivals* own = &board_.collectives[rank_][action.axis];
    if (task.is_p2p()) {
      const int peer = plan_.rank_at(rank_, action.axis, task.root);
      own = &(sends ? board_.sends : board_.receives)[rank_][peer];
      others.push_back(&(sends ? board_.receives : board_.sends)[peer][rank_]);
    } else {
      for (int place = 0; place < plan_.sizes[action.axis]; ++place) {
        others.push_back(
            &board_.collectives[plan_.rank_at(rank_, action.axis, place)][action.axis]);
      }
    }
    const size_t call =
        std::hash<std::string>()((task.is_p2p() ? "" : task.function) + task.type) + task.count;
    const bool is_leaf =
        task.algorithm == std::string_view("TREE") && plan_.place(rank_, action.axis) > 0;
    if (is_leaf) nccl_.stop_kernel(channels, stamp(began + 3us));
    gpu_clock_ = meet(*own, others, began, call);
    if (!is_leaf) nccl_.stop_kernel(channels, stamp(gpu_clock_));
  }

  // Returns the time at which the kernel ends, just after the last has come.
  Time meet(Arrivals& own, const std::vector<const Arrivals*>& others, Time began,
            size_t call) const {
    const uint64_t number = own.count + 1;
    const size_t slot = number % own.last.size();
    own.last[slot].time = began.count();
    own.last[slot].call = call;
    own.count = number;
    ++board_.epoch;
    syscall(SYS_futex, &board_.epoch, FUTEX_WAKE, INT32_MAX);
    Time last = began;
    for (const Arrivals* other : others) {
      block_gpu_until([&] {
        return other->count >= number && (!plan_.mismatch_hangs || other->last[slot].call == call);
      });
      last = std::max(last, Time(other->last[slot].time));
    }
    return last + 20us;
  }

  const JobPlan& plan_;
  const int rank_;
  const std::string directory_;
  Board& board_;
  std::atomic<bool> host_waits_ = false;
  NcclProfiler nccl_;
  std::array<void*, axes> contexts_{};
  std::deque<std::vector<Task>> graph_;
  // The stamps follow the plan's times. By the real clock, a busy machine would slow some GPUs
  // down.
  Time host_clock_ = 1s;
  Time gpu_clock_{};
  Stream gpu_;
};

class Ring {
 public:
  Ring(const std::string& directory, int rank, int ranks) {
    const auto path = [&](int owner) { return format("{}/handle.{}", directory, owner % ranks); };
    std::ofstream(path(rank) + ".part")
        .write(reinterpret_cast<const char*>(&duplex_.handle()), sizeof(NetHandle));
    std::filesystem::rename(path(rank) + ".part", path(rank));
    wait_until([&] { return read_file(path(rank + 1)).has_value(); });
    std::memcpy(&theirs_, read_file(path(rank + 1)).value_or("").data(), sizeof theirs_);
    wait_until([&] { return duplex_.try_connect(theirs_); });
  }

 private:
  const LoadedPlugin plugin_{std::string(variable("TEST_PLUGIN"))};
  std::array<std::byte, 64> out_{};
  std::array<std::byte, 64> in_{};
  Duplex duplex_{plugin_, 0, out_, in_};
  NetHandle theirs_{};
};

void run_job(const std::string& directory, unsigned seed, std::span<char*> words) {
  std::map<std::string, std::string> choices;
  for (const char* word : words) choices[fields(word, "=").at(0)] = fields(word, "=").at(1);
  const JobPlan plan(seed, choices);
  if (directory == "plan")
    return print("{} {} {} {}", plan.ranks(), plan.fault, plan.victim, plan.verdict());
  const int number = std::stoi(std::string(variable("RANK")));
  std::optional<Ring> ring;
  if (choices.contains("network")) {
    prepare_for_plugin();
    ring.emplace(directory, number, plan.ranks());
  }
  Rank rank(plan, number, directory);
  for (int step = 0;; ++step) {
    if (step == plan.first_bad_step + 2) mark_faulted(directory, number);
    rank.step(step);
  }
}

}  // namespace
}  // namespace weft::test

int main(int argc, char** argv) {
  if (argc < 3) return 2;
  alarm(120);
  try {
    weft::test::run_job(argv[1], std::stoul(argv[2]), {argv + 3, argv + argc});
    return 0;
  } catch (const std::exception& error) {
    weft::complain(error.what());
    _exit(1);
  }
}
