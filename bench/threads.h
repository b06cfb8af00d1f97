// Threads that do each job together.
#pragma once

#include <barrier>
#include <functional>
#include <thread>
#include <vector>

#include "meter.h"

namespace weft::bench {

class Threads {
 public:
  using Job = std::function<void(unsigned member)>;

  explicit Threads(unsigned size) : gate_(size + 1) {
    for (unsigned member = 0; member < size; ++member) {
      threads_.emplace_back([this, member] { work(member); });
    }
  }

  ~Threads() {
    job_ = nullptr;
    gate_.arrive_and_wait();
  }

  // Returns when every member has done the job.
  void run(const Job& job) {
    job_ = &job;
    gate_.arrive_and_wait();
    gate_.arrive_and_wait();
  }

 private:
  void work(unsigned member) {
    for (gate_.arrive_and_wait(); job_ != nullptr; gate_.arrive_and_wait()) {
      try {
        (*job_)(member);
      } catch (const std::exception& error) {
        give_up(error.what());  // the others may be waiting for this member for ever
      }
      gate_.arrive_and_wait();
    }
  }

  std::barrier<> gate_;
  const Job* job_ = nullptr;
  std::vector<std::jthread> threads_;
};

}  // namespace weft::bench
