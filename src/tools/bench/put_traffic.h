// One-sided traffic between the two ranks of a group, in host memory. Both ends call the same
// functions in the same order. Rank 0 starts the operations, and each end calls `progress` while it
// waits, as NCCL's thread does.
#pragma once

#include "tools/rma_comm.h"
#include "tools/traffic.h"

namespace weft {

// Everything here throws when a call fails, when data is wrong, or when a run outlasts its duration
// by `patience`.
class PutTraffic {
 public:
  enum class Kind { put, put_with_signal, get };

  // NCCL up to 2.30 starts one operation for each context in a pass of its loop. Later ones start a
  // run of those that are queued, and say of each but the last that more follows.
  struct Pace {
    size_t open;  // requests at once
    size_t run;   // the most that are started in one pass
    bool hints = false;
  };

  PutTraffic(const RmaComm& comm, int rank, size_t largest, SteadyClock::duration patience);

  // Operations per second, until the last one's data has arrived. One end gives it, the other 0.
  double stream(Kind kind, size_t size, Pace pace, SteadyClock::duration duration);
  // The median seconds for a put with a signal and another in answer. It is 0 at rank 1.
  double round_trip(size_t size, SteadyClock::duration duration);

 private:
  class Segment {
   public:
    Segment(const RmaComm& comm, std::span<std::byte> memory);
    Segment(const Segment&) = delete;
    Segment& operator=(const Segment&) = delete;
    ~Segment() { comm_.deregister(handles_); }

    RmaPlace at(size_t offset) const { return {handles_.user, offset}; }

   private:
    const RmaComm& comm_;
    SegmentHandles handles_;
  };

  // The words that signals add to. They only grow.
  enum Word : size_t { ready, operations, total, words };

  void begin_run(SteadyClock::duration duration);
  uint64_t gained(Word word) const;
  RmaSignal adding(Word word, uint64_t value) const;
  template <class Condition>
  void await(const char* for_what, Condition condition) const;
  void finish(void* request) const;
  void signal(Word word, uint64_t value) const;

  void* start(Kind kind, size_t size, uint64_t number, bool more) const;
  uint64_t start_all(Kind kind, size_t size, Pace pace, SteadyClock::duration duration) const;
  void verify(size_t bytes) const;

  const RmaComm& comm_;
  const int rank_;
  const int peer_;
  const SteadyClock::duration patience_;
  SteadyClock::time_point deadline_;
  Buffers buffers_;
  Pages signals_{words * sizeof(uint64_t)};
  Segment source_;
  Segment target_;
  Segment signal_segment_;
  uint64_t runs_ = 0;
  std::array<uint64_t, words> before_{};  // the words as the run began
};

}  // namespace weft
