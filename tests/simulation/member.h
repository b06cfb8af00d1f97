// One rank of a simulated one-sided group, with its application and its GPU agent.
//
// It puts numbered pieces into each other rank's inbox, most with a signal that counts the pieces
// so far. When a signal shows, the pieces are checked and wiped. So a signal that is early, lost or
// doubled is found, as is data that is written after its signal. It also gets pieces.
#pragma once

#include "onesided/group.h"
#include "simulation/memory.h"
#include "simulation/world.h"

namespace weft::sim {

class Member {
 public:
  Member(World& world, size_t rank, onesided::GroupListeners& listeners);

  onesided::Group& group() { return group_; }
  // Every rank calls it, once all exist.
  void join();
  // Returns whether it got anywhere.
  bool step();
  // It has finished or failed, and has deregistered its segments.
  bool over() const { return phase_ == Phase::over || host_.dead; }
  void judge(bool any_killed) const;
  void on_touch(std::span<const std::byte> touched) const;

 private:
  enum class Phase { joining, registering, working, withdrawing, revoking, over };

  static constexpr size_t pieces = 6;
  static constexpr size_t piece_room = 1536;

  struct Open {
    onesided::Operation* operation;
    std::span<std::byte> buffer;
    uint64_t name;  // of what a get should bring
    bool gets;
  };

  static uint64_t name_of(size_t from, size_t to, size_t piece) {
    return 1 + piece + 16 * (from + 4 * to);
  }
  static size_t size_of(uint64_t name);
  // Each rank has an area for each other one. It holds pieces to put, an inbox, a piece for the
  // other to get, and room for what is got.
  static size_t area(size_t other) { return other * (2 * pieces + 2) * piece_room; }
  std::span<std::byte> slot(size_t other, size_t number, uint64_t name);

  bool advance();
  void add_segments();
  bool work();
  bool start();
  bool test();
  bool check_inbox();
  bool do_gpu_work();

  World& world_;
  Host& host_;
  const size_t rank_;
  onesided::GroupListeners& listeners_;
  std::vector<std::byte> data_;
  std::vector<uint64_t> signals_;  // by rank
  onesided::Group group_;
  onesided::GpuWork gpu_work_;

  Phase phase_ = Phase::joining;
  std::vector<onesided::Segment*> segments_;
  std::vector<uint64_t> handles_;
  std::vector<DrainingLinks> draining_;
  const Time began_at_ = World::now();
  Time withdrawn_at_{};
  std::deque<Open> open_;
  std::vector<size_t> started_;    // by rank: the pieces, and then the get
  std::vector<size_t> signalled_;  // by rank
  std::vector<size_t> checked_;    // by rank
  std::string error_;
};

}  // namespace weft::sim
